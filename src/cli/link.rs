//! The flags that protect the link between a caller and the service.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, ensure};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::gauge::ConstGauge,
    registry::Registry,
};
use trowel_api::{
    address::Link,
    client::Client,
    tls::{Files, Tls},
};
use trowel_service::ClientAuth;

#[derive(clap::Args)]
struct Protection {
    /// This side's certificate, in PEM. The three files are read again when they change
    #[arg(long, env = "TROWEL_TLS_CERT", value_name = "FILE", requires_all = ["tls_key", "tls_ca"])]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "TROWEL_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The authorities that vouch for the other side
    #[arg(long, env = "TROWEL_TLS_CA", value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
    /// Let credentials travel unencrypted to or from an address that is not loopback
    #[arg(long, env = "TROWEL_ALLOW_PLAINTEXT", value_parser = clap::builder::BoolishValueParser::new())]
    allow_plaintext: bool,
}

#[derive(clap::Args)]
pub struct Calling {
    #[command(flatten)]
    protection: Protection,
    /// The name that the service's certificate must bear [default: the host in --service]
    #[arg(long, env = "TROWEL_TLS_SERVER_NAME", value_name = "NAME", requires = "tls_cert")]
    tls_server_name: Option<String>,
}

#[derive(clap::Args)]
pub struct Serving {
    #[command(flatten)]
    protection: Protection,
    /// With TLS: a caller's certificate must bear one of these DNS names or URIs
    #[arg(long, env = "TROWEL_ALLOWED_CALLERS", value_name = "NAME", value_delimiter = ',', requires = "tls_cert")]
    allowed_callers: Vec<String>,
    /// With TLS: the name that callers expect. The service is not ready unless its certificate bears it
    #[arg(long, env = "TROWEL_TLS_SERVER_NAME", value_name = "NAME", requires = "tls_cert")]
    pub tls_server_name: Option<String>,
}

impl Calling {
    pub fn client(&self, service: &str, metrics: &mut Registry) -> anyhow::Result<Client> {
        let link = match self.protection.tls(metrics)? {
            Some(tls) => Link::Tls { tls, server_name: self.tls_server_name.clone() },
            None => Link::Plaintext { has_consent: self.protection.allow_plaintext },
        };
        Client::with(service, link).context("--service")
    }
}

impl Serving {
    pub fn client_auth(&self, listen: SocketAddr, metrics: &mut Registry) -> anyhow::Result<Option<ClientAuth>> {
        let Some(tls) = self.protection.tls(metrics)? else {
            ensure!(
                listen.ip().is_loopback() || self.protection.allow_plaintext,
                "--listen {listen}: calls would carry credentials over the network unencrypted; \
                 pass --tls-cert, or --allow-plaintext if that is meant"
            );
            return Ok(None);
        };
        let callers = self.allowed_callers.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let callers = Vec::from_iter(callers);
        ensure!(!callers.is_empty(), "--allowed-callers: is required with --tls-cert, or nobody could call");
        Ok(Some(ClientAuth::new(tls, callers)))
    }
}

impl Protection {
    fn tls(&self, metrics: &mut Registry) -> anyhow::Result<Option<Arc<Tls>>> {
        let Some(certificate) = self.tls_cert.clone() else { return Ok(None) };
        let Some(key) = self.tls_key.clone() else { return Ok(None) };
        let Some(authority) = self.tls_ca.clone() else { return Ok(None) };
        let tls = Tls::follow(Files { certificate, key, authority })?;
        metrics.register_collector(Box::new(Expiry(tls.clone())));
        Ok(Some(tls))
    }
}

#[derive(Debug)]
struct Expiry(Arc<Tls>);

impl Collector for Expiry {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let name = "trowel_tls_certificate_expiry_timestamp_seconds";
        let gauge = ConstGauge::new(self.0.identity().expiry);
        gauge.encode(encoder.encode_descriptor(
            name,
            "When the certificate in use expires.",
            None,
            gauge.metric_type(),
        )?)
    }
}
