//! The JSON Schema of a policy file, for editors.

use serde_json::{Map, Value, json};

use super::host::HostTables;
use super::parse::{CatalogEntry, Shape};
use super::read::catalog;

/// Draft 7, which TOML editors support best.
pub fn policy_schema<H: HostTables>() -> Value {
    let mut schema = table(&catalog::<H>());
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("Penstock policy");
    schema
}

fn table(keys: &[CatalogEntry]) -> Value {
    let property = |key: &CatalogEntry| {
        let mut schema = value(&key.shape);
        schema["description"] = json!(key.help);
        (key.name.to_owned(), schema)
    };
    let properties: Map<_, _> = keys.iter().map(property).collect();
    let required: Vec<_> = keys.iter().filter(|key| key.required).map(|key| key.name).collect();
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

fn value(shape: &Shape) -> Value {
    // Any value may instead be blank, or come from a variable.
    let or_text = |own: Value, pattern: &str| {
        let pattern = format!(r"^\s*({pattern})?\s*$|\$\{{");
        json!({ "anyOf": [own, { "type": "string", "pattern": pattern }] })
    };
    let integer = |least, most| json!({ "type": "integer", "minimum": least, "maximum": most });
    match shape {
        Shape::Text | Shape::Secret => json!({ "type": "string" }),
        Shape::Flag => or_text(json!({ "type": "boolean" }), "true|false|yes|no|on|off|1|0"),
        Shape::Number { least, most } => or_text(integer(*least, *most), "[0-9_]+"),
        Shape::Limit => or_text(integer(0, u32::MAX.into()), "[0-9_]+|unlimited"),
        Shape::Duration => or_text(json!({ "const": 0 }), "0|[0-9].*[a-zA-Z]|calendar-(day|month)"),
        Shape::Status => or_text(integer(100, 599), "all|failures|successes|[1-5](xx|[0-9]{2})"),
        Shape::Codes(codes) => {
            let written: Vec<_> = codes.iter().map(u64::to_string).collect();
            or_text(json!({ "enum": codes }), &written.join("|"))
        }
        Shape::Choice(names) => or_text(json!({ "enum": names }), ""),
        Shape::List(item) => {
            let item = value(item);
            json!({ "anyOf": [{ "type": "array", "items": item }, item, { "type": "string" }] })
        }
        Shape::Map { values, .. } => {
            json!({ "type": "object", "additionalProperties": value(values) })
        }
        Shape::Table(keys) => table(keys),
        Shape::Foreign => json!({ "type": "object" }),
        Shape::Tables(keys) => json!({ "type": "array", "items": table(keys) }),
    }
}
