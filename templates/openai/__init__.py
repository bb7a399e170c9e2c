"""Between AG-UI and Chat Completions, which OpenAI, Ollama, vLLM and LiteLLM speak."""

from ._failures import ModelError
from ._messages import from_chat_messages, from_chat_tools
from ._reply import Reply
from ._requests import to_chat_messages, to_chat_request, to_chat_tools
from ._run import astream_run, stream_run

__all__ = [
    "ModelError",
    "Reply",
    "astream_run",
    "from_chat_messages",
    "from_chat_tools",
    "stream_run",
    "to_chat_messages",
    "to_chat_request",
    "to_chat_tools",
]
