//! A certificate authority for tests, and the TLS files that it issues.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use tempfile::TempDir;

pub const CALLER: &str = "shim.trowel";

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// The certificate, the key and the trusted authorities that a service or a client is started with.
pub struct TlsFiles(TempDir);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, super::cloud::random_name("authority"));
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Issues files for a DNS name, an address or a URI. They trust only this authority.
    pub fn issue(&self, name: &str) -> TlsFiles {
        let files = TlsFiles(TempDir::new().unwrap());
        self.renew(&files, name, 2100);
        files.trust(&[self]);
        files
    }

    pub fn renew(&self, files: &TlsFiles, name: &str, until_year: i32) {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        let key = KeyPair::generate().unwrap();
        if name.contains("://") {
            params.subject_alt_names = vec![SanType::URI(name.try_into().unwrap())];
        }
        params.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        files.write("cert", &params.signed_by(&key, &self.0).unwrap().pem());
        files.write("key", &key.serialize_pem());
    }
}

impl TlsFiles {
    pub fn trust(&self, authorities: &[&Authority]) {
        self.write("ca", &String::from_iter(authorities.iter().map(|authority| authority.0.pem())));
    }

    /// `file` is `cert`, `key` or `ca`.
    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.path("new"), text).unwrap();
        std::fs::rename(self.path("new"), self.path(file)).unwrap();
    }

    pub fn flags(&self) -> [String; 3] {
        ["cert", "key", "ca"].map(|file| format!("--tls-{file}={}", self.path(file)))
    }
}
