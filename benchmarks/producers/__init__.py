"""Each module here records a real producer, whose model follows `script`.

python -m benchmarks.producers.pydantic_ai
python -m benchmarks.producers.langgraph
"""
