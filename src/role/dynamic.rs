//! A value in a step, with templates anywhere in it.

use minijinja::Value;

use super::filters::from_data;
use super::templates::{Expression, Fault, Template, Templates, lone_expression};
use crate::inventory::yaml::Loose;

pub enum Dynamic {
    Fixed(Value),
    Text(Template),
    /// A lone `{{ }}` that keeps its type.
    Typed(Expression),
    List(Vec<Dynamic>),
    Mapping(Vec<(String, Dynamic)>),
}

/// How the scalars of a value read.
#[derive(Clone, Copy, PartialEq)]
pub enum Scalars {
    /// Each is text, as it was written or as it renders.
    Text,
    /// `yes` and `3` are a boolean and a number, and a lone `{{ }}` may be anything.
    Data,
}

impl Dynamic {
    /// The whole value may always be a lone `{{ }}`, so that a variable can hold a list.
    pub fn collection(value: &Loose, scalars: Scalars, templates: &mut Templates) -> Result<Self, Fault> {
        match value.text().and_then(lone_expression) {
            Some(expression) => templates.expression(expression).map(Self::Typed),
            None => Self::compile(value, scalars, templates),
        }
    }

    pub fn compile(value: &Loose, scalars: Scalars, templates: &mut Templates) -> Result<Self, Fault> {
        let mut inner = |value| Self::compile(value, scalars, templates);
        Ok(match value {
            Loose::List(items) => Self::List(items.iter().map(inner).collect::<Result<_, _>>()?),
            Loose::Mapping(entries) => Self::Mapping(
                entries
                    .iter()
                    .map(|(key, value)| Ok((key.value.clone(), inner(value)?)))
                    .collect::<Result<_, Fault>>()?,
            ),
            Loose::Scalar { text, .. } if ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening)) => {
                match lone_expression(text) {
                    Some(expression) if scalars == Scalars::Data => Self::Typed(templates.expression(expression)?),
                    _ => Self::Text(templates.template(text)?),
                }
            }
            Loose::Scalar { text, .. } if scalars == Scalars::Text => Self::Fixed(text.as_str().into()),
            _ => Self::Fixed(from_data(value.json())),
        })
    }

    pub fn variables(&self) -> Vec<&String> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Text(template) | Self::Typed(Expression(template)) => template.variables.iter().collect(),
            Self::List(items) => items.iter().flat_map(Self::variables).collect(),
            Self::Mapping(entries) => entries.iter().flat_map(|(_, value)| value.variables()).collect(),
        }
    }

    pub fn evaluate(&self, templates: &Templates, context: &Value) -> Result<Value, Fault> {
        let inner = |value: &Self| value.evaluate(templates, context);
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Text(template) => templates.render(template, context).map(Value::from),
            Self::Typed(expression) => templates.evaluate(expression, context),
            Self::List(items) => items.iter().map(inner).collect::<Result<Vec<_>, _>>().map(Value::from),
            Self::Mapping(entries) => {
                let pairs = entries.iter().map(|(key, value)| Ok((key.clone(), inner(value)?)));
                pairs.collect::<Result<Vec<_>, Fault>>().map(Value::from_pairs)
            }
        }
    }
}
