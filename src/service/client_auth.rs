//! Who may call: whoever has a certificate from our authority that bears an allowed name.

use std::{io, sync::Arc};

use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        pki_types::{CertificateDer, UnixTime},
        server::{WebPkiClientVerifier, danger::ClientCertVerifier},
        sign::SingleCertAndKey,
        version::TLS13,
    },
    server::TlsStream,
};
use tonic::{Request, Status};
use trowel_api::{
    address::CONNECT_TIMEOUT,
    text::printable,
    tls::{self, Identity, Tls},
};

/// Side by side, so that a peer that connects and says nothing keeps nobody out.
const HANDSHAKES: usize = 512;

pub struct ClientAuth {
    tls: Arc<Tls>,
    /// DNS names and URIs.
    callers: Vec<String>,
    /// Checking a signature is a sixth of a whole call's work, and a shim makes many calls in a second.
    last_admitted: Mutex<Option<Question>>,
}

/// All that a verdict depends on.
struct Question {
    chain: Arc<Vec<CertificateDer<'static>>>,
    identity: Arc<Identity>,
    second: UnixTime,
}

impl PartialEq for Question {
    fn eq(&self, other: &Self) -> bool {
        self.second == other.second && Arc::ptr_eq(&self.identity, &other.identity) && self.chain == other.chain
    }
}

impl ClientAuth {
    pub fn new(tls: Arc<Tls>, callers: Vec<String>) -> Self {
        Self { tls, callers, last_admitted: Mutex::default() }
    }

    /// For each call, since a connection may outlive its certificate, or our trust in its authority.
    pub(crate) fn check(&self, request: &Request<()>) -> Result<(), Status> {
        let chain = request.peer_certs().unwrap_or_default();
        let question = Question { chain, identity: self.tls.identity(), second: UnixTime::now() };
        if self.last_admitted.lock().as_ref() != Some(&question) {
            self.judge(&question)?;
            *self.last_admitted.lock() = Some(question);
        }
        Ok(())
    }

    fn judge(&self, Question { chain, identity, second }: &Question) -> Result<(), Status> {
        let (own, intermediates) = chain.split_first().ok_or_else(|| refuse("the caller has no certificate"))?;
        verifier(identity).map_err(refuse)?.verify_client_cert(own, intermediates, *second).map_err(refuse)?;
        let names = tls::names(own);
        match names.iter().any(|name| self.callers.contains(name)) {
            true => Ok(()),
            false => Err(refuse(format!("none of the certificate's names {names:?} is in --allowed-callers"))),
        }
    }

    pub(crate) fn secure(
        self: Arc<Self>,
        connections: impl Stream<Item = TcpStream>,
    ) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
        let handshakes = connections.map(move |connection| {
            let identity = self.tls.identity();
            async move {
                let peer = connection.peer_addr().ok()?;
                let shaken = handshake(&identity, connection).await;
                // A port probe only hangs up.
                let is_news = |error: &&io::Error| error.kind() != io::ErrorKind::UnexpectedEof;
                shaken
                    .as_ref()
                    .err()
                    .filter(is_news)
                    .inspect(|error| tracing::warn!(%peer, "no TLS connection: {error}"));
                shaken.ok().map(Ok)
            }
        });
        handshakes.buffer_unordered(HANDSHAKES).filter_map(std::future::ready)
    }
}

async fn handshake(identity: &Identity, connection: TcpStream) -> io::Result<TlsStream<TcpStream>> {
    let mut config = ServerConfig::builder_with_provider(tls::provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .with_client_cert_verifier(verifier(identity)?)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.certified.clone())));
    config.alpn_protocols = vec![b"h2".to_vec()];
    tokio::time::timeout(CONNECT_TIMEOUT, TlsAcceptor::from(Arc::new(config)).accept(connection)).await?
}

fn verifier(identity: &Identity) -> io::Result<Arc<dyn ClientCertVerifier>> {
    WebPkiClientVerifier::builder_with_provider(identity.roots.clone(), tls::provider())
        .build()
        .map_err(io::Error::other)
}

fn refuse(cause: impl ToString) -> Status {
    let cause = printable(&cause.to_string(), 300);
    tracing::warn!("refused a caller: {cause}");
    Status::permission_denied(cause)
}
