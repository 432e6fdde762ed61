//! Errors that several steps share, each of which says who must act.

use trowel_cloud::{Error, Kind};

/// Makes a refusal the operator's problem. Use it for a request that holds nothing that the cluster's owner chose.
pub fn blame_operator(error: Error) -> Error {
    if error.kind == Kind::Configuration { Error { kind: Kind::Platform, ..error } } else { error }
}

/// The error for something that is in another project than the credentials are for.
pub fn in_other_project(what: &str, project: &str) -> Error {
    let error = Kind::Configuration.because(format!("{what} belongs to the project {project}"));
    error.advice("the credentials are for another project, so it is left alone")
}
