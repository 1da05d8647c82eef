//! OpenAI's chat completions.

use serde_json::{Value, json};

use super::call::ModelCall;

pub(super) fn whole(call: &ModelCall) -> Value {
    let message = json!({ "role": "assistant", "content": call.text(), "refusal": null });
    let choice = json!({ "index": 0, "message": message, "finish_reason": ending(call) });
    let mut reply = object(call, "chat.completion", &[choice]);
    reply["usage"] = usage(call);
    reply
}

/// Only `include_usage` brings the usage, in one more chunk that has no choice.
pub(super) fn events(call: &ModelCall) -> Vec<String> {
    let chunk = |choices: &[Value]| object(call, "chat.completion.chunk", choices);
    let step = |delta: Value, ending: Option<&str>| {
        chunk(&[json!({ "index": 0, "delta": delta, "finish_reason": ending })])
    };
    let mut chunks = vec![step(json!({ "role": "assistant", "content": "" }), None)];
    chunks.extend(call.words.iter().map(|word| step(json!({ "content": word }), None)));
    chunks.push(step(json!({}), Some(ending(call))));
    if call.request["stream_options"]["include_usage"] == true {
        chunks.iter_mut().for_each(|chunk| chunk["usage"] = Value::Null);
        let mut last = chunk(&[]);
        last["usage"] = usage(call);
        chunks.push(last);
    }
    let data = chunks.iter().map(Value::to_string).chain(["[DONE]".to_owned()]);
    data.map(|data| format!("data: {data}\n\n")).collect()
}

fn object(call: &ModelCall, kind: &str, choices: &[Value]) -> Value {
    json!({
        "id": format!("chatcmpl-{:016x}", call.id),
        "object": kind,
        "created": call.created,
        "model": call.request["model"],
        "choices": choices,
    })
}

fn ending(call: &ModelCall) -> &'static str {
    if call.is_cut_short() { "length" } else { "stop" }
}

fn usage(call: &ModelCall) -> Value {
    let (input, output) = (call.tokens_in("messages"), call.words.len());
    json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output })
}
