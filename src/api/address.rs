//! Where the service is, and how a connection to it is protected.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tonic::transport::{self, Certificate, Channel, ClientTlsConfig, Endpoint};
use url::{Host, Url};

use crate::tls::{Identity, Tls};

/// Both sides ping this often, and give the other up if no answer comes in [`KEEPALIVE_TIMEOUT`].
pub const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
pub const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(10);
/// The time allowed for the TCP connection, and once more for the TLS handshake.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum AddressError {
    #[error("expected a URL such as http://127.0.0.1:50051, or several with commas between")]
    Malformed,
    #[error("an https:// URL needs --tls-cert, --tls-key and --tls-ca")]
    NoCertificate,
    #[error("the certificates are for an https:// URL")]
    NotTls,
    #[error(
        "credentials would cross the network to {0} unencrypted; use https://, or pass --allow-plaintext if that is meant"
    )]
    Plaintext(String),
}

/// How connections to the service are protected.
pub enum Link {
    /// Allowed only on loopback, unless the user has passed `--allow-plaintext`.
    Plaintext { has_consent: bool },
    /// The service's certificate must bear `server_name`, or else the URL's host.
    Tls { tls: Arc<Tls>, server_name: Option<String> },
}

/// A host and port of the service. It may resolve to any number of replicas.
#[derive(Debug, PartialEq)]
pub(crate) struct Name {
    pub host: String,
    pub port: u16,
}

impl Link {
    /// Parses an address. A bare `host:port`, as grpcurl takes it, gets the link's own scheme.
    pub(crate) fn name(&self, address: &str) -> Result<Name, AddressError> {
        let scheme = self.scheme();
        let address = if address.contains("://") { address.to_owned() } else { format!("{scheme}://{address}") };
        let url = Url::parse(&address).map_err(|_| AddressError::Malformed)?;
        let (host, port) = url.host().zip(url.port_or_known_default()).ok_or(AddressError::Malformed)?;
        match (url.scheme(), self) {
            ("http", Self::Plaintext { has_consent: false }) if !is_loopback(&host) => {
                Err(AddressError::Plaintext(host.to_string()))
            }
            (given, _) if given == scheme => Ok(Name { host: host.to_string().replace(['[', ']'], ""), port }),
            ("http", _) => Err(AddressError::NotTls),
            ("https", _) => Err(AddressError::NoCertificate),
            _ => Err(AddressError::Malformed),
        }
    }

    pub(crate) fn identity(&self) -> Option<Arc<Identity>> {
        if let Self::Tls { tls, .. } = self { Some(tls.identity()) } else { None }
    }

    /// The channel connects on first use, and again whenever the connection is lost, until `given_up` is set. Without
    /// that flag, each call that has queued for a dead replica would wait for a timeout of its own.
    pub(crate) fn channel(
        &self,
        name: &Name,
        address: SocketAddr,
        given_up: Arc<AtomicBool>,
    ) -> Result<Channel, transport::Error> {
        let mut endpoint = Endpoint::from_shared(format!("{}://{address}", self.scheme()))?
            .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
            .keep_alive_timeout(KEEPALIVE_TIMEOUT);
        if let Self::Tls { tls, server_name } = self {
            let [certificate, key, authority] = &tls.identity().pem;
            let config = ClientTlsConfig::new()
                .domain_name(server_name.as_ref().unwrap_or(&name.host))
                .identity(transport::Identity::from_pem(certificate, key))
                .ca_certificate(Certificate::from_pem(authority))
                .timeout(CONNECT_TIMEOUT);
            endpoint = endpoint.tls_config(config)?;
        }
        Ok(endpoint.connect_with_connector_lazy(tower::service_fn(move |_| dial(address, given_up.clone()))))
    }

    fn scheme(&self) -> &'static str {
        if matches!(self, Self::Tls { .. }) { "https" } else { "http" }
    }
}

async fn dial(address: SocketAddr, given_up: Arc<AtomicBool>) -> io::Result<TokioIo<TcpStream>> {
    if given_up.load(Relaxed) {
        return Err(io::Error::other(format!("{address} has just failed to take another call")));
    }
    let connection = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
    // The next call in the queue dials before this one's caller has heard of the timeout.
    let connection = connection.inspect_err(|_| given_up.store(true, Relaxed))??;
    connection.set_nodelay(true)?;
    Ok(TokioIo::new(connection))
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
        let name = |address, has_consent| Link::Plaintext { has_consent }.name(address).map(|it| (it.host, it.port));
        assert_eq!(name("127.0.0.1:50051", false), Ok(("127.0.0.1".into(), 50051)));
        assert_eq!(name("http://[::1]:1/", false), Ok(("::1".into(), 1)));
        assert_eq!(name("localhost:1", false), Ok(("localhost".into(), 1)));
        assert_eq!(name("http://trowel.example:1", false), Err(AddressError::Plaintext("trowel.example".into())));
        assert_eq!(name("http://trowel.example:1", true), Ok(("trowel.example".into(), 1)));
        assert_eq!(name("https://trowel.example", true), Err(AddressError::NoCertificate));
        assert_eq!(name("unix:///run/trowel", true), Err(AddressError::Malformed));
    }
}
