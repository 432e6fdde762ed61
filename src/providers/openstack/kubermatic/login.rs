//! Who logs in for a Kubermatic Cluster. The datacenter says where.

use trowel_actuator::kubermatic::{Credentials, Input};
use trowel_cloud::{Kind, Result, guard, http::Trust};
use trowel_kubermatic::Cloud;

use crate::client::{
    access::{Access, Identity, Project},
    catalog,
};

const ID: &str = "applicationCredentialID";
const SECRET: &str = "applicationCredentialSecret";

impl Access {
    pub fn for_cluster(input: &Input<'_>, auth_url: &str, region: &str) -> Result<Self> {
        let keystone = guard::endpoint(auth_url)
            .map_err(|cause| Kind::Platform.because(input.datacenter.fault(Cloud::OpenStack, "authURL", cause)))?;
        let (identity, secret, fields) = identity(input.credentials)?;
        Ok(Self {
            keystone: catalog::keystone(keystone),
            region: region.to_owned(),
            any_region: true,
            trust: input.ca_bundle.map_or(Trust::SystemRoots, |bundle| Trust::Only(bundle.to_owned())),
            trust_source: "Kubermatic's CA bundle".to_owned(),
            identity,
            secret: secret.into(),
            advice: input.credentials.advice(fields),
        })
    }
}

/// In Kubermatic's order, with the secret and the fields that they came from.
fn identity(given: Credentials<'_>) -> Result<(Identity, &str, &'static [&'static str])> {
    let credential = match (given.inline(ID)?, given.inline(SECRET)?, given.in_secret(ID)?) {
        (Some(id), Some(secret), _) => Some((id, secret)),
        (None, _, Some(id)) => Some((id, given.in_secret(SECRET)?.map_or_else(|| given.required(SECRET), Ok)?)),
        _ => None,
    };
    if let Some((id, secret)) = credential {
        return Ok((Identity::CredentialId(id.to_owned()), secret, &[ID, SECRET]));
    }
    let uses_token = given.cluster.field(Cloud::OpenStack, "useToken") == true;
    // Kubermatic moves an inline token to the Secret, and leaves the flag as it is.
    if let Some(token) = if uses_token { given.optional("token")? } else { given.in_secret("token")? } {
        return Ok((Identity::Token, token, &["token"]));
    }

    let user = given.required("username")?.to_owned();
    let password = given.required("password")?;
    let either = |field, old_key| given.optional(field)?.map_or_else(|| given.in_secret(old_key), |it| Ok(Some(it)));
    let project = match (either("projectID", "tenantID")?, either("project", "tenant")?) {
        (Some(id), _) => Project::Id(id.to_owned()),
        (None, name) => Project::Name(name.map_or_else(|| given.required("project"), Ok)?.to_owned()),
    };
    let identity = Identity::Password { domain: given.required("domain")?.to_owned(), project, user };
    Ok((identity, password, &["username", "password", "domain", "project"]))
}
