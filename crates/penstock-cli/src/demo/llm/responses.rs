//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::call::{ModelCall, typed};

pub(super) fn whole(call: &ModelCall) -> Value {
    let (cached, output) = (call.tokens_in("instructions"), call.words.len());
    let input = cached + call.tokens_in("input");
    let mut response = begun(call);
    response["status"] = ending(call).into();
    if call.is_cut_short() {
        response["incomplete_details"] = json!({ "reason": "max_output_tokens" });
    }
    response["output"] = json!([message(call, ending(call), &[part(&call.text())])]);
    response["usage"] = json!({
        "input_tokens": input,
        "input_tokens_details": { "cached_tokens": cached },
        "output_tokens": output,
        "output_tokens_details": { "reasoning_tokens": 0 },
        "total_tokens": input + output,
    });
    response
}

pub(super) fn events(call: &ModelCall) -> Vec<String> {
    let (text, response) = (call.text(), whole(call));
    let of_item =
        |kind: &str, item: &Value| json!({ "type": kind, "output_index": 0, "item": item });
    let of_part = |kind: &str, field: &str, value: Value| {
        let id = format!("msg_{:016x}", call.id);
        json!({ "type": kind, "item_id": id, "output_index": 0, "content_index": 0, field: value })
    };
    let mut events = vec![
        json!({ "type": "response.created", "response": begun(call) }),
        json!({ "type": "response.in_progress", "response": begun(call) }),
        of_item("response.output_item.added", &message(call, "in_progress", &[])),
        of_part("response.content_part.added", "part", part("")),
    ];
    let delta = |word: &&str| of_part("response.output_text.delta", "delta", json!(word));
    events.extend(call.words.iter().map(delta));
    events.extend([
        of_part("response.output_text.done", "text", json!(text)),
        of_part("response.content_part.done", "part", part(&text)),
        of_item("response.output_item.done", &response["output"][0]),
        json!({ "type": format!("response.{}", ending(call)), "response": response }),
    ]);
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = number.into();
    }
    events.iter().map(typed).collect()
}

fn begun(call: &ModelCall) -> Value {
    json!({
        "id": format!("resp_{:016x}", call.id),
        "object": "response",
        "created_at": call.created,
        "model": call.request["model"],
        "status": "in_progress",
        "error": null,
        "incomplete_details": null,
        "output": [],
        "usage": null,
    })
}

fn message(call: &ModelCall, status: &str, content: &[Value]) -> Value {
    let id = format!("msg_{:016x}", call.id);
    json!({ "id": id, "type": "message", "role": "assistant", "status": status, "content": content })
}

fn part(text: &str) -> Value {
    json!({ "type": "output_text", "text": text, "annotations": [] })
}

fn ending(call: &ModelCall) -> &'static str {
    if call.is_cut_short() { "incomplete" } else { "completed" }
}
