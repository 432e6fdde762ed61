//! A connection to the service.

use std::time::Duration;

use prost::Message;
use tonic::{
    Status, Streaming,
    transport::{Channel, Endpoint},
};
use url::{Host, Url};

use crate::{
    MAX_MESSAGE_BYTES, Operation, Request, Wire,
    v1::{
        Event, ListProvidersRequest, ListProvidersResponse, TakeRequest,
        cluster_actuator_client::ClusterActuatorClient, infrastructure_actuator_client::InfrastructureActuatorClient,
        inventory_client::InventoryClient, providers_client::ProvidersClient,
        worker_actuator_client::WorkerActuatorClient,
    },
};

/// Both sides ping this often, and give the other up if no answer comes in [`KEEPALIVE_TIMEOUT`].
pub const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
pub const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error("expected a URL such as http://127.0.0.1:50051")]
    Malformed,
    #[error("the service does not speak TLS; use an http:// URL")]
    Tls,
    #[error("credentials would cross the network to {0} unencrypted; pass --allow-plaintext if that is meant")]
    Plaintext(String),
}

#[derive(Clone)]
pub struct Client {
    channel: Channel,
}

impl Client {
    /// Connects on first use, and again whenever the connection is lost.
    pub fn new(address: &str, allow_plaintext: bool) -> Result<Self, AddressError> {
        let endpoint = Endpoint::from_shared(check(address, allow_plaintext)?)
            .map_err(|_| AddressError::Malformed)?
            .connect_timeout(Duration::from_secs(5))
            .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
            .keep_alive_timeout(KEEPALIVE_TIMEOUT);
        Ok(Self::over(endpoint.connect_lazy()))
    }

    pub fn over(channel: Channel) -> Self {
        Self { channel }
    }

    pub async fn providers(&self) -> Result<ListProvidersResponse, Status> {
        Ok(ProvidersClient::new(self.channel.clone()).list(ListProvidersRequest {}).await?.into_inner())
    }

    pub async fn call(&self, operation: Operation, request: impl Into<Request>) -> Result<Streaming<Event>, Status> {
        let mut request = request.into();
        if let Some(surveyed) = request.surveyed.take() {
            let request = TakeRequest { subject: Some(Wire::from(request).into()), surveyed };
            check_size(request.encoded_len())?;
            let mut inventory = InventoryClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
            return Ok(inventory.take(request).await?.into_inner());
        }
        // The generated clients have the same methods, but no trait in common.
        macro_rules! send {
            ($client:ident, $request:ident, $($operation:ident => $method:ident),*) => {{
                check_size($request.encoded_len())?;
                let mut actuator = $client::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
                match operation {
                    Operation::Reconcile => actuator.reconcile($request).await,
                    Operation::Delete => actuator.delete($request).await,
                    $(Operation::$operation => actuator.$method($request).await,)*
                    #[allow(unreachable_patterns)]
                    _ => Err(Status::unimplemented(format!("a Kubermatic Cluster has only reconcile and delete, and no {operation}"))),
                }
            }};
        }
        let reply = match Wire::from(request) {
            Wire::Infrastructure(request) => {
                send!(InfrastructureActuatorClient, request, Migrate => migrate, Restore => restore)
            }
            Wire::Worker(request) => send!(WorkerActuatorClient, request, Migrate => migrate, Restore => restore),
            Wire::Cluster(request) => send!(ClusterActuatorClient, request,),
        };
        Ok(reply?.into_inner())
    }
}

/// Checked beforehand, because a failure while sending would look like a broken connection.
fn check_size(size: usize) -> Result<(), Status> {
    match size {
        ..=MAX_MESSAGE_BYTES => Ok(()),
        _ => Err(Status::out_of_range(format!("the request is {size} bytes, and the limit is {MAX_MESSAGE_BYTES}"))),
    }
}

/// The address as an origin. A bare `host:port`, as grpcurl takes it, means `http://`.
fn check(address: &str, allow_plaintext: bool) -> Result<String, AddressError> {
    let address = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
    let url = Url::parse(&address).map_err(|_| AddressError::Malformed)?;
    let host = match url.scheme() {
        "http" => url.host().ok_or(AddressError::Malformed)?,
        "https" => return Err(AddressError::Tls),
        _ => return Err(AddressError::Malformed),
    };
    if !is_loopback(&host) && !allow_plaintext {
        return Err(AddressError::Plaintext(host.to_string()));
    }
    Ok(url.origin().ascii_serialization())
}

pub fn is_loopback(host: &Host<&str>) -> bool {
    match host {
        Host::Domain(name) => *name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plaintext_needs_loopback_or_consent() {
        assert_eq!(check("127.0.0.1:50051", false).unwrap(), "http://127.0.0.1:50051");
        assert_eq!(check("http://[::1]:1/", false).unwrap(), "http://[::1]:1");
        assert_eq!(check("localhost:1", false).unwrap(), "http://localhost:1");
        assert!(matches!(check("http://trowel.example:1", false), Err(AddressError::Plaintext(_))));
        assert_eq!(check("http://trowel.example:1", true).unwrap(), "http://trowel.example:1");
        assert!(matches!(check("https://trowel.example", true), Err(AddressError::Tls)));
        assert!(matches!(check("unix:///run/trowel", true), Err(AddressError::Malformed)));
    }
}
