//! Host set-up as data: loading roles, rendering their steps, and running them in batches.

mod batch;
mod field;
mod kinds;
mod outcome;
mod run;
mod step;
mod templates;

use include_dir::{Dir, include_dir};
use serde::Deserialize;

pub use outcome::{Change, Outcome};
pub use run::{Mode, run};

use crate::inventory::yaml::{At, Document};
use crate::report::{Problem, Result};
use step::{Step, WrittenStep};
use templates::Templates;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/roles");

pub struct Role {
    pub name: String,
    pub description: String,
    document: Document,
    steps: Vec<Step>,
    templates: Templates,
}

/// `role.yaml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRole {
    #[serde(default)]
    description: String,
    steps: Vec<At<WrittenStep>>,
}

impl Role {
    pub fn built_in(name: &str) -> Result<Self> {
        let read = |path: &str| {
            let path = format!("{name}/{path}");
            let text = BUILT_IN.get_file(&path).and_then(|file| file.contents_utf8());
            text.map(|text| Document::new(format!("roles/{path}"), text))
                .ok_or(Problem::input(format!("there is no roles/{path}")))
        };
        Self::load(name, &read)
    }

    /// `read` gives a file by its path inside the role's folder.
    fn load(name: &str, read: &dyn Fn(&str) -> Result<Document>) -> Result<Self> {
        let document = read("role.yaml")?;
        let written: WrittenRole = document.read()?;
        let mut templates = Templates::new();
        let steps = written.steps.into_iter().map(|step| Step::compile(step, &mut templates, read));
        let steps = steps.collect::<Result<_, _>>().map_err(|mistake| document.explain(mistake))?;
        Ok(Self { name: name.to_owned(), description: written.description, document, steps, templates })
    }
}
