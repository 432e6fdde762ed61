//! Who logs in for a Kubermatic Cluster.

use trowel_actuator::kubermatic::Credentials;
use trowel_cloud::Result;

use crate::client::{AssumedRole, Login, Proof};

pub fn read(given: Credentials<'_>) -> Result<Login<'_>> {
    let access_key_id = given.required("accessKeyID")?;
    let secret_access_key = given.required("secretAccessKey")?;
    let external_id = given.inline("assumeRoleExternalID")?;
    let source = "spec.cloud.aws.assumeRoleARN";
    let role = given.inline("assumeRoleARN")?.map(|arn| AssumedRole { arn, external_id, source });
    Ok(Login {
        proof: Proof::Keys { access_key_id, secret_access_key },
        role,
        advice: given.advice(&["accessKeyID", "secretAccessKey"]),
    })
}
