//! Anthropic's Messages API. The system prompt counts as read from the cache.

use serde_json::{Value, json};

use super::call::{ModelCall, typed};

pub(super) fn whole(call: &ModelCall) -> Value {
    let mut message = begun(call);
    message["content"] = json!([{ "type": "text", "text": call.text() }]);
    message["stop_reason"] = ending(call).into();
    message["usage"]["output_tokens"] = call.words.len().into();
    message
}

pub(super) fn events(call: &ModelCall) -> Vec<String> {
    let empty = json!({ "type": "text", "text": "" });
    let mut events = vec![
        json!({ "type": "message_start", "message": begun(call) }),
        json!({ "type": "content_block_start", "index": 0, "content_block": empty }),
        json!({ "type": "ping" }),
    ];
    events.extend(call.words.iter().map(|word| {
        let delta = json!({ "type": "text_delta", "text": word });
        json!({ "type": "content_block_delta", "index": 0, "delta": delta })
    }));
    events.extend([
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({
            "type": "message_delta",
            "delta": { "stop_reason": ending(call), "stop_sequence": null },
            "usage": { "output_tokens": call.words.len() },
        }),
        json!({ "type": "message_stop" }),
    ]);
    events.iter().map(typed).collect()
}

fn begun(call: &ModelCall) -> Value {
    json!({
        "id": format!("msg_{:016x}", call.id),
        "type": "message",
        "role": "assistant",
        "model": call.request["model"],
        "content": [],
        "stop_reason": null,
        "stop_sequence": null,
        "usage": {
            "input_tokens": call.tokens_in("messages"),
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": call.tokens_in("system"),
            "output_tokens": call.words.len().min(1),
        },
    })
}

fn ending(call: &ModelCall) -> &'static str {
    if call.is_cut_short() { "max_tokens" } else { "end_turn" }
}
