//! Controls as the state file holds them. This is a stored format, which `docs/formats.md` describes.

use crate::controls::{Control, Slot, Subject};
use crate::store::control_json::{StoredControl, slot_name, split_slot_name};

/// A slot's name, and what fills it if anything does.
pub(super) type ControlRow = (String, Option<String>);

pub(super) fn encode(Slot { kind, subject }: &Slot, control: Option<&Control>) -> ControlRow {
    let subject = match subject {
        Subject::Network(network) => network.to_string(),
        Subject::Key(id) => format!("id:{id}"),
    };
    (slot_name(kind, &subject), control.map(|control| StoredControl::whole(control).to_json()))
}

pub(super) fn decode(name: &str, value: &str) -> Option<Control> {
    let (kind, subject) = split_slot_name(name)?;
    let subject = match subject.strip_prefix("id:") {
        Some(id) => Subject::Key(id.parse().ok()?),
        None => Subject::Network(subject.parse().ok()?),
    };
    StoredControl::parse(&Slot { kind, subject }, value)
}
