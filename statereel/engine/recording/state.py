"""Reading a graph's live state, the same way after a step and after an edit."""

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from statereel.adapter.channels import Channels
from statereel.codec.encoder import Encoder
from statereel.model.records import WHOLE_STATE
from statereel.model.values import Ref


def encode_state(encoder: Encoder, channels: Channels, ns: str) -> dict[str, Ref]:
    return {name: encoder.put_state(value, f"{ns}/{name}") for name, value in channels.values().items()}


def invalid_fields(channels: Channels) -> dict[str, str]:
    return {name: fault["msg"] for name, fault in schema_faults(channels).items()}


def schema_faults(channels: Channels) -> dict[str, ErrorDetails]:
    """LangGraph checks Pydantic state only as the next node's input, so after the last node never."""
    found: dict[str, ErrorDetails] = {}
    for schema in channels.state_schemas():
        if issubclass(schema, BaseModel):
            values = {name: value for name, value in channels.values().items() if name in schema.model_fields}
            try:
                schema(**values)
            except ValidationError as error:
                faults = {str(fault["loc"][0]) if fault["loc"] else WHOLE_STATE: fault for fault in error.errors()}
                found |= {name: fault for name, fault in faults.items() if name in values or name == WHOLE_STATE}
            except Exception:
                continue  # a validator that crashes will say so itself, in the next node
    return found
