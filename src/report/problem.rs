use std::fmt;

use serde::Serialize;

const OUTPUT_LINES: usize = 12;
const OUTPUT_WIDTH: usize = 500;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// One failure: what failed and where, why, and what the reader can do next.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Problem(Box<Parts>);

#[derive(Debug, Clone, Default, Serialize)]
struct Parts {
    message: String,
    causes: Vec<String>,
    /// The end of what a command printed.
    output: Vec<String>,
    hint: Option<String>,
    /// Failures of their own that were found at the same time.
    #[serde(skip)]
    others: Vec<Problem>,
    #[serde(skip)]
    bad_input: bool,
    #[serde(skip)]
    is_a_symptom: bool,
}

impl Problem {
    pub fn new(message: impl ToString) -> Self {
        Self(Box::new(Parts { message: message.to_string(), ..Parts::default() }))
    }

    /// A mistake in the command line or in the user's files, which has its own exit code.
    pub fn input(message: impl ToString) -> Self {
        let mut problem = Self::new(message);
        problem.0.bad_input = true;
        problem
    }

    /// Fails with all of `problems`, if there are any. One that many hosts have met is told once.
    pub fn any(problems: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut told = std::collections::HashSet::new();
        let mut problems =
            problems.into_iter().flat_map(Self::into_each).filter(|problem| told.insert(problem.to_string()));
        let Some(mut first) = problems.next() else { return Ok(()) };
        first.0.others.extend(problems);
        Err(first)
    }

    /// Every value, or else every problem.
    pub fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let mut problems = Vec::new();
        let values =
            results.into_iter().filter_map(|result| result.map_err(|problem| problems.push(problem)).ok()).collect();
        Self::any(problems).map(|()| values)
    }

    /// This problem, and those that came with it.
    pub fn into_each(mut self) -> Vec<Self> {
        let others = std::mem::take(&mut self.0.others);
        [self].into_iter().chain(others.into_iter().flat_map(Self::into_each)).collect()
    }

    /// The same problem, found too late to count as bad input.
    pub fn at_run_time(mut self) -> Self {
        self.0.bad_input = false;
        self
    }

    /// Marks a failure that says what went wrong in the cluster, and not why. `doctor` is then asked.
    pub fn symptom(mut self) -> Self {
        self.0.is_a_symptom = true;
        self
    }

    pub fn is_a_symptom(&self) -> bool {
        self.0.is_a_symptom
    }

    pub fn cause(mut self, cause: impl ToString) -> Self {
        self.0.causes.push(cause.to_string());
        self
    }

    pub fn output(mut self, text: &str) -> Self {
        let last = text.lines().rev().filter(|line| !line.trim().is_empty()).take(OUTPUT_LINES);
        // Secrets go before the cut, which could otherwise leave half of one.
        self.0.output = last.map(|line| super::printable(line).chars().take(OUTPUT_WIDTH).collect()).collect();
        self.0.output.reverse();
        self
    }

    /// Says what to do, unless a deeper cause, which knows more, already has.
    pub fn hint(mut self, hint: impl ToString) -> Self {
        self.0.hint.get_or_insert_with(|| hint.to_string());
        self
    }

    /// Says what to do, in place of what a deeper cause said.
    pub fn with_hint(mut self, hint: impl ToString) -> Self {
        self.0.hint = Some(hint.to_string());
        self
    }

    /// Puts a new headline on top; the old one becomes the first cause.
    pub fn under(mut self, message: impl ToString) -> Self {
        let cause = std::mem::replace(&mut self.0.message, message.to_string());
        self.0.causes.insert(0, cause);
        self
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The last lines that a command printed, where it says why it failed.
    pub fn last_output(&self) -> Option<String> {
        self.0.output.rchunks(3).next().map(|lines| lines.join(" "))
    }

    pub fn advice(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub fn is_bad_input(&self) -> bool {
        self.0.bad_input
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.causes.iter().try_for_each(|cause| write!(f, "\n  caused by: {cause}"))?;
        self.0.output.iter().try_for_each(|line| write!(f, "\n    | {line}"))?;
        self.0.hint.iter().try_for_each(|hint| write!(f, "\nhint: {hint}"))
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        error.chain().skip(1).fold(Self::new(&error), Self::cause)
    }
}
