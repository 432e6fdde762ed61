//! How far an operation, or the last write to a resource, has got.

use serde_json::Value;
use trowel_api::json::text_at;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Running,
    Succeeded,
    Failed,
    /// Azure cancels a write that a later one has overtaken.
    Canceled,
}

impl State {
    pub fn of_resource(resource: &Value) -> Self {
        Self::parse(text_at(resource, "/properties/provisioningState"))
    }

    /// As Azure's SDK reads it: in any case, and with the spellings that some providers use instead.
    pub fn parse(text: &str) -> Self {
        match text.to_lowercase().as_str() {
            "" | "succeeded" | "completed" => Self::Succeeded,
            "failed" => Self::Failed,
            "canceled" | "cancelled" => Self::Canceled,
            _ => Self::Running,
        }
    }
}
