//! Client tokens, which make it safe to repeat a create.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Region;
use super::validation::invalid_value;
use crate::aws::call::Call;
use crate::aws::wire::{Outcome, bad_request};

/// The first use of a token.
pub struct Remembered {
    parameters: Value,
    id: String,
    resource: Value,
}

impl Region {
    /// Runs `create`, which returns the new ID, unless the request's token has been used. The reply shows the
    /// resource as `field`.
    ///
    /// A token stays used after its resource is deleted, so a replacement needs a new one.
    pub(super) fn create_once(
        &mut self,
        call: &Call,
        field: &str,
        create: fn(&mut Region, &Call) -> Outcome<String>,
    ) -> Outcome {
        let Some(token) = call.form.get("ClientToken").filter(|token| !token.is_empty()) else {
            let id = create(self, call)?;
            return Ok(json!({field: self.created(&id)}));
        };
        if token.len() > 64 || !token.is_ascii() {
            return Err(invalid_value("A client token has at most 64 ASCII characters."));
        }
        let key = (call.action.to_string(), token.to_string());
        let parameters = &call.request.body;
        let resource = match self.tokens.get(&key) {
            Some(first) if first.parameters != *parameters => {
                let message = format!("The client token {token} was used before with other parameters.");
                return Err(bad_request("IdempotentParameterMismatch", message));
            }
            Some(first) if self.resources.contains_key(&first.id) => self.created(&first.id),
            Some(first) => first.resource.clone(),
            None => {
                let id = create(self, call)?;
                let resource = self.created(&id);
                let first = Remembered { parameters: parameters.clone(), id, resource: resource.clone() };
                self.tokens.insert(key, Arc::new(first));
                resource
            }
        };
        Ok(json!({field: resource, "clientToken": token}))
    }
}
