//! The Lua modules, joined into the scripts that Redis runs on counters.

pub(super) mod encoding;
mod job;
mod layout;

use std::sync::LazyLock;

pub(super) use self::job::{CounterReply, Job, JobError, NoReply, Operation, OwnedCharge};
pub(super) use self::layout::{LAST_SLOT, Layout, slot_of, slot_of_controls};

/// Redis offers no `require`. This one runs a module on first use, so a call pays for no other.
const LOADER: &str = "local loaded, run = {}, nil
local function require(name)
  loaded[name] = loaded[name] or run(name)
  return loaded[name]
end
";

macro_rules! modules {
    ($($name:literal),*) => {
        concat!(
            "function run(module)\n",
            $("if module == '", $name, "' then\n", include_str!(concat!("../lua/", $name, ".lua")), "end\n",)*
            "end\n"
        )
    };
}

const MODULES: &str = modules!(
    "batch",
    "block",
    "bucket_lows",
    "calendar",
    "calendar_window",
    "clock",
    "concurrency",
    "fixed_window",
    "jobs",
    "rules",
    "short_window",
    "sliding_window",
    "token_bucket"
);

pub(super) static SOURCE: LazyLock<String> =
    LazyLock::new(|| [LOADER, MODULES, include_str!("../lua/main.lua")].concat());

pub(super) static HASH: LazyLock<String> =
    LazyLock::new(|| redis::Script::new(&SOURCE).get_hash().to_owned());

/// The script of export and import, and its hash.
pub(super) static TRANSFER: LazyLock<(String, String)> = LazyLock::new(|| {
    let source = [LOADER, MODULES, include_str!("../lua/transfer.lua")].concat();
    let hash = redis::Script::new(&source).get_hash().to_owned();
    (source, hash)
});
