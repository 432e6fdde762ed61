//! What all `Describe` actions share.

use serde_json::{Value, json};

use super::filters::Filters;
use super::kinds::Kind;
use super::validation::invalid_combination;
use super::{Region, UNSHOWN};
use crate::aws::call::Call;
use crate::aws::form::Form;
use crate::aws::wire::Outcome;
use crate::json::{Fields, overlay};

impl Region {
    pub(super) fn describe(&self, kind: &Kind, call: &Call) -> Outcome {
        if call.form.list(kind.id_parameter).next().is_some() && call.form.get("MaxResults").is_some() {
            return Err(invalid_combination("IDs cannot be used with the parameter maxResults"));
        }
        let found = self.search(kind, call.form)?.into_iter();
        call.page_shown(kind.list, found.map(|resource| (resource.text(kind.id_field).into(), resource)), shown)
    }

    /// Asking for an ID that does not exist is an error. An ID that a filter leaves out is not.
    pub(super) fn search(&self, kind: &Kind, form: &Form) -> Outcome<Vec<&Value>> {
        let filters = Filters::read(form, kind.filters)?;
        let ids = form.texts(kind.id_parameter);
        let mut found: Vec<_> = if ids.is_empty() {
            self.all(kind).collect()
        } else {
            ids.iter().map(|id| self.get(kind, id)).collect::<Outcome<_>>()?
        };
        found.retain(|resource| filters.pass(resource) && !self.young.hides(resource.text(kind.id_field)));
        Ok(found)
    }

    /// A resource as the reply to its creation shows it.
    pub(super) fn created(&self, id: &str) -> Value {
        shown(self.stored(id))
    }
}

pub fn shown(resource: &Value) -> Value {
    // EC2 leaves out an empty set of tags.
    let tags = resource.items("tagSet");
    overlay(resource.clone(), &json!({"tagSet": (!tags.is_empty()).then_some(tags), UNSHOWN: null}))
}
