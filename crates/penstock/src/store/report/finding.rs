//! What a trial of a server found.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub severity: Severity,
    pub text: String,
    /// Absent where nothing is wrong, or where the text holds it.
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Fine,
    /// The server would not say.
    Unknown,
    Warning,
    Error,
}

impl Severity {
    pub fn of(self, text: impl ToString) -> Finding {
        Finding { severity: self, text: text.to_string(), fix: None }
    }
}

impl Finding {
    pub fn fix(self, fix: impl ToString) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }
}
