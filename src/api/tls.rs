//! One side's certificate and key, and the authority that vouches for the other side.
//!
//! The files are read again every few seconds, so a renewal needs no restart.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio_rustls::rustls::{
    RootCertStore,
    client::verify_server_name,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::ParsedCertificate,
    sign::CertifiedKey,
};
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

/// The paths of three PEM files.
#[derive(Clone)]
pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub authority: PathBuf,
}

/// What the files held at one moment, checked.
pub struct Identity {
    /// The certificate, the key and the authority.
    pub(crate) pem: [Vec<u8>; 3],
    pub certified: Arc<CertifiedKey>,
    pub roots: Arc<RootCertStore>,
    /// When the certificate expires, in seconds since 1970.
    pub expiry: i64,
}

/// The last usable [`Identity`].
pub struct Tls(Mutex<Arc<Identity>>);

/// A file that cannot be used. The message never quotes the file, which may hold a key.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct Error {
    file: PathBuf,
    cause: String,
}

impl Tls {
    /// Reads the files now, and keeps reloading them for as long as the result is in use.
    pub fn follow(files: Files) -> Result<Arc<Self>, Error> {
        let tls = Arc::new(Self(Mutex::new(Arc::new(files.read()?))));
        let weak = Arc::downgrade(&tls);
        tokio::spawn(async move {
            let mut last_fault = None;
            loop {
                tokio::time::sleep(RELOAD_INTERVAL).await;
                let Some(tls) = weak.upgrade() else { return };
                // Half-way through a renewal the key does not match the certificate, so the old pair stays in use.
                let fault = files.read().map(|identity| tls.replace(identity)).err();
                if fault != last_fault
                    && let Some(fault) = &fault
                {
                    tracing::warn!("keeping the certificates in use: {fault}");
                }
                last_fault = fault;
            }
        });
        Ok(tls)
    }

    pub fn identity(&self) -> Arc<Identity> {
        self.0.lock().clone()
    }

    fn replace(&self, identity: Identity) {
        let mut current = self.0.lock();
        if current.pem != identity.pem {
            *current = Arc::new(identity);
            tracing::info!("the certificates have been reloaded");
        }
    }
}

impl Identity {
    /// Says why no caller who expects this name would accept the certificate.
    pub fn can_serve_as(&self, name: Option<&str>) -> Result<(), String> {
        if self.expiry < jiff::Timestamp::now().as_second() {
            return Err("its certificate has expired".to_owned());
        }
        let bears = |name: &str| {
            let own = ParsedCertificate::try_from(self.certified.end_entity_cert().ok()?).ok()?;
            verify_server_name(&own, &ServerName::try_from(name).ok()?).ok()
        };
        match name {
            Some(name) if bears(name).is_none() => Err(format!("its certificate does not bear the name {name}")),
            _ => Ok(()),
        }
    }
}

impl Files {
    fn read(&self) -> Result<Identity, Error> {
        let pem = [read_pem(&self.certificate)?, read_pem(&self.key)?, read_pem(&self.authority)?];

        let chain = certificates(&self.certificate, &pem[0])?;
        let (_, own) = parse_x509_certificate(&chain[0]).map_err(|_| fault(&self.certificate, "is damaged"))?;
        let expiry = own.validity().not_after.timestamp();
        let key = PrivateKeyDer::from_pem_slice(&pem[1]);
        let key = key.map_err(|_| fault(&self.key, "holds no unencrypted PEM private key"))?;
        let certified = CertifiedKey::from_der(chain, key, &provider())
            .map_err(|_| fault(&self.key, format!("is not a usable key for {}", self.certificate.display())))?;

        let mut roots = RootCertStore::empty();
        for root in certificates(&self.authority, &pem[2])? {
            roots.add(root).map_err(|_| fault(&self.authority, "is damaged"))?;
        }
        Ok(Identity { pem, certified: Arc::new(certified), roots: Arc::new(roots), expiry })
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// A certificate's alternative names that are DNS names or URIs.
pub fn names(certificate: &CertificateDer<'_>) -> Vec<String> {
    let Ok((_, certificate)) = parse_x509_certificate(certificate) else { return Vec::new() };
    let listed = certificate.subject_alternative_name().ok().flatten().into_iter();
    let text = |name: &GeneralName<'_>| match name {
        GeneralName::DNSName(name) | GeneralName::URI(name) => Some((*name).to_owned()),
        _ => None,
    };
    listed.flat_map(|names| &names.value.general_names).filter_map(text).collect()
}

/// Fails if the file holds no certificate, so the list is never empty.
fn certificates(file: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    all.filter(|all| !all.is_empty()).ok_or_else(|| fault(file, "holds no PEM certificate"))
}

/// Decoding drops the byte order mark that some editors write. The PEM parser reports any other damage.
fn read_pem(file: &Path) -> Result<Vec<u8>, Error> {
    let bytes = std::fs::read(file).map_err(|error| fault(file, error))?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned().into_bytes())
}

fn fault(file: &Path, cause: impl ToString) -> Error {
    Error { file: file.to_owned(), cause: cause.to_string() }
}

/// Leaves out the key.
impl std::fmt::Debug for Tls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}
