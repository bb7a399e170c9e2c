"""The steps of `RedisStore`, in Lua: each is atomic, and goes by the server's clock.

`PREFIX:format` holds the version. The other keys start with `PREFIX:2:`, and none expires.

    thread:KEY  A hash with all of a thread but its events. `length:3` is of its run 3.
    log:KEY     A stream of its batches. An id is the run's number, then the last event's.
    ages        A sorted set of `UPDATED_AT:KEY` for all threads, in the order of that text.
    shelf:...   The same for an owner's threads, or one agent's of them, archived or not.
    bell        A stream of the threads that changed while a reader was waiting.

Times are in microseconds.
"""

from ._store import BATCHES_A_PAGE, BYTES_A_PAGE, FORMAT_VERSION, WORKER_LOST, Phase

_CONSTANTS = f"""
local version = redis.call('GET', KEYS[1])
if version and version ~= '{FORMAT_VERSION}' then return redis.error_reply('FORMAT ' .. version) end
local RUNNING, FREE, LOST = {Phase.RUNNING}, {Phase.FREE}, {Phase.LOST}
local PAGE, PAGE_BYTES = {BATCHES_A_PAGE}, {BYTES_A_PAGE}
local WORKER_LOST = '{WORKER_LOST.decode()}'
"""
_STEPS = """
local root, step, key = ARGV[1], ARGV[2], ARGV[3]
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local function thread() return root .. 'thread:' .. key end
local function log() return root .. 'log:' .. key end
local function get(field) return redis.call('HGET', thread(), field) end
local function set(...) redis.call('HSET', thread(), ...) end
local function unset(...) return redis.call('HDEL', thread(), ...) end
local function latest_token() return get('token:' .. (get('run') or 0)) or '' end
local function place() return string.format('%016.0f:%s', get('updated_at'), key) end
local function listing(...) return root .. 'shelf:' .. table.concat({...}, ':') end

local function find(n, token)
    local run = redis.call('HMGET', thread(),
        'token:' .. n, 'length:' .. n, 'phase:' .. n, 'stop:' .. n, 'end:' .. n)
    if not run[1] or token and token ~= run[1] then return false end
    return {n, run[1], tonumber(run[2]), tonumber(run[3]), run[4] and 1 or 0, run[5] - now}
end
local LENGTH, PHASE, IS_STOPPING, LEASE_LEFT = 3, 4, 5, 6

local function record()
    local fields = redis.call('HMGET', thread(),
        'run', 'owner', 'label', 'name', 'archived', 'created_at', 'updated_at')
    return fields[1] and {key, find(fields[1]), unpack(fields, 2)}
end

local function index(command, ...)
    local owner, archived = get('owner'), get('archived')
    if not archived then return end
    local arguments = {...}
    table.insert(arguments, place())
    local own, agents = listing(owner, '', archived), listing(owner, get('agent'), archived)
    for _, name in ipairs({root .. 'ages', own, agents}) do
        redis.call(command, name, unpack(arguments))
    end
end

local function move(...)
    index('ZREM')
    set(...)
    index('ZADD', 0)
end

local function list(name, command, from, to, limit)
    local found, places = {}, {}
    repeat
        places = redis.call(command, name, from, to, 'LIMIT', 0, limit - #found)
        for _, listed in ipairs(places) do
            from, key = '(' .. listed, listed:sub(18)
            if get('run') and place() == listed then table.insert(found, record())
            else redis.call('ZREM', name, listed) end -- Someone removed the thread's key.
        end
    until #places == 0 or #found == tonumber(limit)
    return found
end

local function wake_readers()
    if unset('is_watched') == 1 then
        redis.call('XADD', root .. 'bell', 'MAXLEN', '~', 1000, '*', 'thread', key)
    end
end

local function remove()
    index('ZREM')
    wake_readers()
    redis.call('UNLINK', thread(), log())
end

local function keep(n, after, checkpoint)
    if checkpoint == '' then return end
    set('checkpoint_run', n, 'checkpoint_after', after, 'checkpoint', checkpoint)
end

-- They come last, and may be more than a Lua function can take.
local function keep_pieces(first)
    for i = first, #ARGV, 2 do redis.call('HSETNX', thread(), 'piece:' .. ARGV[i], ARGV[i + 1]) end
end

local function add(run, count, lines, phase, lease)
    local n, length = run[1], run[LENGTH] + count
    if length > run[LENGTH] then redis.call('XADD', log(), n .. '-' .. length, 'lines', lines) end
    phase = math.max(run[PHASE], phase)
    set('length:' .. n, length, 'phase:' .. n, phase, 'end:' .. n, now + lease)
    if phase >= FREE then move('updated_at', now) end
    if length > run[LENGTH] or phase > run[PHASE] then wake_readers() end
    return length
end

local steps = {thread = record}

function steps.threads(owner, agent, archived, before, limit)
    return list(listing(owner, agent, archived), 'ZREVRANGEBYLEX', '(' .. before, '-', limit)
end

function steps.idle_threads(age, limit)
    local before = string.format('(%016.0f', math.max(now - age, 0))
    return list(root .. 'ages', 'ZRANGEBYLEX', '-', before, limit)
end

function steps.describe(name, archived)
    if not get('run') then return end
    if name ~= '' then set('name', name) end
    if archived ~= '' then move('archived', archived) end
end

function steps.delete(token)
    if get('run') and latest_token() ~= token then return false end
    remove()
    return 1
end

function steps.find_run(n) return find(get('run:' .. n) or n) end

function steps.read(n, token, after)
    local run = find(n, token)
    if not run or tonumber(after) >= run[LENGTH] then return run and {run, {}} end
    local page, bytes, last = {}, 0, n .. '-' .. after
    while #page < PAGE and bytes < PAGE_BYTES do
        local batch = redis.call('XRANGE', log(), '(' .. last, n, 'COUNT', 1)[1]
        if not batch then break end
        table.insert(page, batch)
        last, bytes = batch[1], bytes + #batch[2][2]
    end
    return {run, page}
end

function steps.piece_sizes(digests)
    local sizes = {}
    for digest in digests:gmatch('%S+') do
        local field = 'piece:' .. digest
        if redis.call('HEXISTS', thread(), field) == 1 then
            sizes[digest] = redis.call('HSTRLEN', thread(), field)
        end
    end
    return cjson.encode(sizes)
end

-- It looks at some pages, and returns where to go on.
function steps.packed_batches(last)
    local found = {}
    for _ = 1, 32 do
        local page = redis.call('XRANGE', log(), '(' .. last, '+', 'COUNT', PAGE)
        for _, batch in ipairs(page) do
            local lines = batch[2][2]
            if lines:sub(1, 1) == '#' or lines:find('\\n#', 1, true) then table.insert(found, lines) end
            last = batch[1]
        end
        if #page < PAGE then return {found, false} end
    end
    return {found, last}
end

function steps.find_changed(expected)
    local places = {}
    for place, one in ipairs(cjson.decode(expected)) do
        local name, n, token, length, phase, is_stopping = unpack(one)
        key = name
        local run = find(n, token)
        if not run or run[LENGTH] ~= length or run[PHASE] ~= phase or run[IS_STOPPING] ~= is_stopping then
            table.insert(places, place - 1)
        end
    end
    return places
end

function steps.watch(n, token, length, phase)
    local run = find(n, token)
    if not run or run[LENGTH] ~= tonumber(length) or run[PHASE] ~= tonumber(phase) then return false end
    redis.pcall('HSETNX', thread(), 'is_watched', 1) -- Reading goes on where writes are refused.
    return 1
end

function steps.claim(n, token, previous, lease, run_key, owner, agent, label, name, checkpoint)
    if latest_token() ~= previous then return latest_token() == token end
    set('run', n, 'run:' .. run_key, n, 'token:' .. n, token, 'label', label)
    set('length:' .. n, 0, 'phase:' .. n, RUNNING, 'end:' .. n, now + lease)
    if previous == '' then
        redis.call('UNLINK', log())
        set('owner', owner, 'agent', agent, 'archived', 0, 'created_at', now, 'updated_at', now)
    end
    if name ~= '' then redis.call('HSETNX', thread(), 'name', name) end
    move('updated_at', now)
    keep(n, 0, checkpoint)
    keep_pieces(14)
    return 1
end

function steps.withdraw(n, token, run_key, added, previous, label, name, updated_at, ...)
    local run = find(n, token)
    if not run or run[PHASE] >= FREE then return end
    if not previous then return remove() end
    unset('run:' .. run_key, 'name', 'checkpoint')
    for digest in added:gmatch('%S+') do unset('piece:' .. digest) end
    unset('token:' .. n, 'length:' .. n, 'phase:' .. n, 'stop:' .. n, 'end:' .. n)
    move('run', previous, 'label', label, 'updated_at', updated_at)
    if name ~= '' then set('name', name) end
    keep(...)
    wake_readers()
end

function steps.append(n, token, after, count, lines, phase, lease, checkpoint)
    local run = find(n, token)
    if not run or run[PHASE] >= FREE or run[LENGTH] ~= tonumber(after) then return run end
    local length = add(run, count, lines, phase, lease)
    if checkpoint then
        keep(n, length, checkpoint)
        keep_pieces(12)
    end
    return find(n)
end

function steps.append_together()
    local found = {}
    for i = 3, #ARGV, 8 do
        key = ARGV[i]
        local run = steps.append(unpack(ARGV, i + 1, i + 7))
        table.insert(found, run and string.format('%s %s %d %d %d %.0f', unpack(run)) or '')
    end
    return table.concat(found, '\\n') -- redis-py is slow to read lists.
end

function steps.request_stop(n, token)
    if find(n, token) then set('stop:' .. n, 1) end
end

function steps.end_lapsed(n, token)
    local run = find(n, token)
    if not run or run[PHASE] >= FREE or run[LEASE_LEFT] > 0 then return end
    add(run, run[PHASE] == RUNNING and 1 or 0, WORKER_LOST, LOST, 0)
end

function steps.forget_runs(age)
    local first = redis.call('XRANGE', log(), '-', '+', 'COUNT', 1)[1]
    if not first or not get('run') then return end
    local n, latest = tonumber(first[1]:match('%d+')), tonumber(get('run'))
    while n < latest and get('end:' .. n) + age < now do n = n + 1 end
    return redis.call('XTRIM', log(), 'MINID', n .. '-0')
end

function steps.keep_only_pieces(n, token, digests)
    local run, kept = find(n, token), {}
    if not run or run[PHASE] >= FREE then return end
    for digest in digests:gmatch('%S+') do kept['piece:' .. digest] = true end
    for _, field in ipairs(redis.call('HKEYS', thread())) do
        if field:sub(1, 6) == 'piece:' and not kept[field] then unset(field) end
    end
end

-- Format 1 had the same hash and stream, with fewer fields, and in milliseconds.
function steps.migrate(old_index, owner, agent, name)
    local old_thread, old_log = old_index .. ':thread:' .. key, old_index .. ':log:' .. key
    if redis.call('EXISTS', old_thread) == 0 or get('run') then return end
    redis.call('HSET', old_thread, 'owner', owner, 'agent', agent, 'archived', 0)
    redis.call('ZREM', old_index, old_thread)
    for old, new in pairs({[old_thread] = thread(), [old_log] = log()}) do
        if redis.call('EXISTS', old) == 1 then redis.call('RENAME', old, new) end
        redis.call('PERSIST', new)
    end
    local latest, created_at = get('run'), get('updated_at') * 1000
    local retention = get('expiry:' .. latest) - get('lease_end')
    for n = latest, 1, -1 do
        local expiry = get('expiry:' .. n)
        local ended_at = expiry and (expiry - retention) * 1000 or created_at
        created_at = math.min(created_at, ended_at)
        set('token:' .. n, 'format 1', 'phase:' .. n, FREE, 'end:' .. n, ended_at)
        redis.call('HSETNX', thread(), 'length:' .. n, 1) -- It had events, which have expired.
        unset('expiry:' .. n)
    end
    if get('token') then set('phase:' .. latest, RUNNING) end
    if name ~= '' then set('name', name) end
    unset('token', 'lease_end', 'is_stopping', 'oldest')
    move('created_at', created_at, 'updated_at', get('updated_at') * 1000)
end

return steps[step](unpack(ARGV, 4, math.min(#ARGV, 14)))
"""
SCRIPT = _CONSTANTS + _STEPS
