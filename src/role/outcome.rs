use serde::Serialize;

/// One thing that a role changed on a host, or would.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    pub role: String,
    pub what: String,
    /// The lines that differ, unless the file is secret or not for everyone to read.
    pub diff: Option<String>,
    /// False where the step cannot be judged until an earlier change is made.
    pub certain: bool,
    /// Whether it restarts something.
    pub disruptive: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    pub changes: Vec<Change>,
}
