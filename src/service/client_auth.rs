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

/// Handshakes run concurrently, so that a peer that connects and says nothing keeps nobody out.
const MAX_HANDSHAKES: usize = 512;
const MAX_CAUSE: usize = 300;

pub struct ClientAuth {
    tls: Arc<Tls>,
    /// The DNS names and URIs that may call.
    callers: Vec<String>,
    /// The last check that passed. It is remembered because checking a signature is a sixth of a whole call's work, and
    /// a shim makes many calls in a second.
    last_admitted: Mutex<Option<Verification>>,
}

/// Everything that the check of a caller's certificate depends on.
struct Verification {
    chain: Arc<Vec<CertificateDer<'static>>>,
    identity: Arc<Identity>,
    second: UnixTime,
}

impl PartialEq for Verification {
    fn eq(&self, other: &Self) -> bool {
        self.second == other.second && Arc::ptr_eq(&self.identity, &other.identity) && self.chain == other.chain
    }
}

impl ClientAuth {
    pub fn new(tls: Arc<Tls>, callers: Vec<String>) -> Self {
        Self { tls, callers, last_admitted: Mutex::default() }
    }

    pub fn tls(&self) -> Arc<Tls> {
        self.tls.clone()
    }

    /// Runs for each call, since a connection may outlive its certificate, or our trust in its authority.
    pub(crate) fn check(&self, request: &Request<()>) -> Result<(), Status> {
        let chain = request.peer_certs().unwrap_or_default();
        let verification = Verification { chain, identity: self.tls.identity(), second: UnixTime::now() };
        if self.last_admitted.lock().as_ref() != Some(&verification) {
            self.verify(&verification)?;
            *self.last_admitted.lock() = Some(verification);
        }
        Ok(())
    }

    fn verify(&self, Verification { chain, identity, second }: &Verification) -> Result<(), Status> {
        let (own, intermediates) = chain.split_first().ok_or_else(|| refuse("the caller has no certificate"))?;
        verifier(identity).map_err(refuse)?.verify_client_cert(own, intermediates, *second).map_err(refuse)?;
        let names = tls::names(own);
        if !names.iter().any(|name| self.callers.contains(name)) {
            return Err(refuse(format!("none of the certificate's names {names:?} is in --allowed-callers")));
        }
        Ok(())
    }

    pub(crate) fn secure(
        self: Arc<Self>,
        connections: impl Stream<Item = TcpStream>,
    ) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
        let handshakes = connections.map(move |connection| {
            let identity = self.tls.identity();
            async move {
                let peer = connection.peer_addr().ok()?;
                match handshake(&identity, connection).await {
                    Ok(stream) => Some(Ok(stream)),
                    // A port probe connects and hangs up, which is not worth a warning.
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => None,
                    Err(error) => {
                        tracing::warn!(%peer, "no TLS connection: {error}");
                        None
                    }
                }
            }
        });
        handshakes.buffer_unordered(MAX_HANDSHAKES).filter_map(std::future::ready)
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
    let cause = printable(&cause.to_string(), MAX_CAUSE);
    tracing::warn!("refused a caller: {cause}");
    Status::permission_denied(cause)
}
