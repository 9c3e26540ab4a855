//! OpenAPI schemas for the fields that hold free-form JSON.

use schemars::{Schema, SchemaGenerator, json_schema};

pub fn object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub fn objects(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": object(generator)})
}

pub fn json_patch(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "items": {
            "type": "object",
            "required": ["op", "path"],
            "properties": {
                "op": {"description": "The operation.", "type": "string", "enum": ["add", "remove", "replace", "move", "copy", "test"]},
                "path": {"description": "A JSON Pointer to where it acts.", "type": "string"},
                "from": {"description": "For move and copy.", "type": "string"},
                "value": {"description": "For add, replace and test.", "x-kubernetes-preserve-unknown-fields": true, "nullable": true},
            },
        },
    })
}
