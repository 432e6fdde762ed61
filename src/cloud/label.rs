//! The name of a resource in progress reports, errors and pending creates.

use std::fmt;

/// Names a resource and its step. It is displayed as the kind and the name, such as `network shoot--dev--a`.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub kind: &'static str,
    pub name: &'a str,
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
