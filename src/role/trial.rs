//! Trying a role's templates before any host is contacted.

use minijinja::Value;
use minijinja::value::merge_maps;

use super::filters::from_data;
use super::step::{Step, input_of};
use super::{Role, Values};
use crate::inventory::yaml::Mistake;
use crate::report::Result;

/// Their attributes are the same on every host.
const FIXED_SHAPES: [&str; 6] = ["host", "hosts", "facts", "facts.os", "facts.interface", "cluster"];

impl Role {
    /// Renders every step with `taken`, and with made-up facts, needs and captures.
    pub fn try_out(&self, context: &Value, taken: &Values) -> Result<()> {
        let captures =
            self.steps.iter().filter_map(|step| step.capture.as_ref()).map(|(name, kind)| (name.as_str(), *kind));
        let needs = self.interface.inputs().map(|(name, kind)| (name.as_str(), kind)).skip(self.interface.takes.len());
        let samples = Value::from_pairs(needs.chain(captures).map(|(name, kind)| (name, from_data(kind.sample()))));
        let changed = Value::from_pairs(self.steps.iter().filter_map(|step| Some((step.id.clone()?, true))));
        let known = Value::from_pairs(taken.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))));
        let context = merge_maps([context.clone(), samples, known, minijinja::context! { changed }]);
        self.steps
            .iter()
            .try_for_each(|step| self.try_step(step, &context))
            .map_err(|mistake| self.document.explain(mistake))
    }

    fn try_step(&self, step: &Step, context: &Value) -> Result<(), Mistake> {
        for (path, shape) in step.variables.iter().flat_map(|path| FIXED_SHAPES.map(|shape| (path, shape))) {
            let Some(wanted) = path.strip_prefix(shape).and_then(|rest| rest.strip_prefix('.')?.split('.').next())
            else {
                continue;
            };
            let owner = shape.split('.').fold(context.clone(), |value, part| value.get_attr(part).unwrap_or_default());
            let keys: Vec<_> = owner.try_iter().into_iter().flatten().map(|key| key.to_string()).collect();
            if !keys.is_empty()
                && !keys.iter().any(|key| key == wanted)
                && !["get", "items", "keys", "values"].contains(&wanted)
            {
                let keys: Vec<_> = keys.iter().map(String::as_str).collect();
                return Err(Mistake::at(step.line, format!("`{shape}` has no `{wanted}`")).suggest(wanted, &keys));
            }
        }
        // With only the inventory's values in it, a step renders here as it will for the host.
        let is_taken = |name: &str| {
            self.interface.takes.iter().any(|(taken, parameter)| taken.value == name && !parameter.kind().is_secret())
        };
        let is_from_the_inventory = |path: &str| {
            let is_a_fact = path == "host"
                || ["host.facts", "host.family", "host.address", "cluster.version"]
                    .iter()
                    .any(|start| path.starts_with(start));
            !is_a_fact && ["item", "groups", "cluster", "host"].contains(&input_of(path))
        };
        let is_a_function = |path: &str| self.templates.globals().any(|global| global == path);
        let is_real = step
            .variables
            .iter()
            .all(|path| is_from_the_inventory(path) || is_taken(input_of(path)) || is_a_function(path));
        let as_it_stands =
            step.render(&self.templates, context).map(drop).err().filter(|wrong| is_real || wrong.fault.is_certain);
        // `when` and an empty loop must not hide a mistake.
        let with_item = merge_maps([context.clone(), minijinja::context! { item => "sample" }]);
        let regardless =
            || step.render_fields(&self.templates, &with_item).err().filter(|wrong| wrong.fault.is_certain);
        as_it_stands.or_else(regardless).map_or(Ok(()), |wrong| Err(wrong.into()))
    }
}
