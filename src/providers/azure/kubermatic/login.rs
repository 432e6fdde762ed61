//! Who logs in for a Kubermatic Cluster.

use trowel_actuator::kubermatic::Credentials;
use trowel_cloud::Result;

use crate::client::ServicePrincipal;

pub fn read(given: Credentials<'_>) -> Result<ServicePrincipal<'_>> {
    Ok(ServicePrincipal {
        tenant: given.required("tenantID")?,
        client_id: given.required("clientID")?,
        client_secret: given.required("clientSecret")?,
        subscription: given.required("subscriptionID")?,
        advice: given.advice(&["tenantID", "subscriptionID", "clientID", "clientSecret"]),
    })
}
