//! The HTTP and TLS server. It records and delays requests, injects faults, and passes each request to its cloud.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::sync::CancellationToken;

use crate::aws::{self, Aws};
use crate::azure::Azure;
use crate::endpoint::Endpoint;
use crate::metal::{self, Metal};
use crate::openstack::{Call, Cloud};
use crate::reply::Reply;
use crate::request::decode_body;
use crate::staleness::{Clouds, History};
use crate::{Fault, Options, Request, Service, Snapshot, Tls};

const BODY_LIMIT: usize = 1 << 20;

type Rule = Box<dyn FnMut(&Request) -> Fault + Send>;
type Response = hyper::Response<Full<Bytes>>;

pub struct Server {
    pub openstack: Mutex<Cloud>,
    pub metal: Mutex<Metal>,
    pub aws: Mutex<Aws>,
    pub azure: Mutex<Azure>,
    pub options: Mutex<Options>,
    pub requests: Mutex<Vec<Request>>,
    pub rule: Mutex<Rule>,
    pub connections: AtomicUsize,
    pub stop: CancellationToken,
    record: bool,
    history: Mutex<History>,
}

impl Server {
    pub fn new(options: Options) -> io::Result<Server> {
        let unseeded = |refusal: Reply| io::Error::other(refusal.text());
        Ok(Server {
            openstack: Mutex::new(Cloud::seeded().map_err(unseeded)?),
            metal: Mutex::new(Metal::seeded().map_err(unseeded)?),
            aws: Mutex::default(),
            azure: Mutex::default(),
            record: options.record,
            history: Mutex::default(),
            options: Mutex::new(options),
            requests: Mutex::default(),
            rule: Mutex::new(Box::new(|_| Fault::None)),
            connections: AtomicUsize::new(0),
            stop: CancellationToken::new(),
        })
    }

    /// Serves on `address` until the server stops, and returns the origin to call.
    pub async fn listen(
        self: &Arc<Self>,
        endpoint: Endpoint,
        address: SocketAddr,
        tls: Option<&Tls>,
    ) -> io::Result<String> {
        let tls = tls.map(acceptor).transpose().map_err(io::Error::other)?;
        let socket = TcpListener::bind(address).await?;
        let mut address = socket.local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let listener = Listener { server: self.clone(), endpoint, address, tls };
        let origin = listener.origin(None);
        self.spawn(Arc::new(listener).accept(socket));
        Ok(origin)
    }

    pub fn snapshot(&self) -> Snapshot {
        let openstack = self.openstack.lock().clone();
        let metal = self.metal.lock().clone();
        let aws = self.aws.lock().clone();
        let azure = self.azure.lock().clone();
        Snapshot(Arc::new(Clouds { openstack, metal, aws, azure }))
    }

    fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<Option<T>> {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work))
    }

    /// Records a request, picks its fault and waits for the configured latency.
    async fn admit(&self, request: &Request) -> Fault {
        if self.record {
            self.requests.lock().push(request.clone());
        }
        let fault = (self.rule.lock())(request);
        let latency = self.options.lock().latency;
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        fault
    }
}

struct Listener {
    server: Arc<Server>,
    endpoint: Endpoint,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    async fn accept(self: Arc<Self>, socket: TcpListener) {
        loop {
            let Ok((stream, _)) = socket.accept().await else {
                // The process is probably out of file descriptors, so trying again at once would spin.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            if self.endpoint == Endpoint::Main {
                self.server.connections.fetch_add(1, Ordering::Relaxed);
            }
            self.server.spawn(self.clone().connect(stream));
        }
    }

    async fn connect(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        match self.tls.clone() {
            Some(tls) => self.serve(tls.accept(stream).await?).await,
            None => self.serve(stream).await,
        }
    }

    async fn serve(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let service = service_fn(|request| self.clone().receive(request));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        connection.await.map_err(io::Error::other)
    }

    /// An error closes the connection without a reply.
    async fn receive(self: Arc<Self>, request: hyper::Request<Incoming>) -> io::Result<Response> {
        let (head, body) = request.into_parts();
        let Ok(body) = Limited::new(body, BODY_LIMIT).collect().await else {
            return respond(Reply::empty(413));
        };
        let Some((service, path)) = Service::route(head.uri.path()) else {
            return respond(Reply::no_such_path());
        };
        let headers: BTreeMap<_, _> = (head.headers.iter())
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap_or_default().into()))
            .collect();
        let text = String::from_utf8_lossy(&body.to_bytes()).into_owned();
        let body = decode_body(headers.get("content-type"), &text);
        let request = Request {
            service: if service == Service::Aws { aws::service_of(path, &body) } else { service },
            method: head.method.to_string(),
            path: path.into(),
            query: head.uri.query().unwrap_or_default().into(),
            body,
            text,
            headers,
        };
        // The request gets a task of its own, because a real server carries on after its client hangs up.
        let handling = self.server.spawn(self.clone().handle(request));
        handling.await?.ok_or(io::ErrorKind::ConnectionAborted)?
    }

    async fn handle(self: Arc<Self>, request: Request) -> io::Result<Response> {
        let fault = match self.endpoint {
            Endpoint::Main => self.server.admit(&request).await,
            Endpoint::BackDoor => Fault::None,
        };
        match fault {
            Fault::None => respond(self.act(&request)),
            Fault::Reply { status, headers, body } => response(status, headers, body),
            Fault::LoseReply => {
                self.act(&request);
                Err(io::ErrorKind::ConnectionAborted.into())
            }
            Fault::HoldRequest(release) => {
                release.await;
                respond(self.act(&request))
            }
            Fault::HoldReply(release) => {
                let reply = self.act(&request);
                release.await;
                respond(reply)
            }
            Fault::ActLate(status, release) => {
                self.server.clone().spawn(async move {
                    release.await;
                    self.act(&request);
                });
                respond(Reply::empty(status))
            }
            Fault::Stale(snapshot) if request.is_read() => respond(self.read_from(&snapshot, &request)),
            Fault::Stale(_) => respond(self.act(&request)),
        }
    }

    fn act(&self, request: &Request) -> Reply {
        let options = self.server.options.lock().clone();
        if self.endpoint == Endpoint::Main && !options.read_lag.is_zero() {
            let behind = self.server.history.lock().behind_by(options.read_lag);
            if let Some(snapshot) = behind
                && request.is_read()
            {
                return self.read_from(&snapshot, request);
            }
            if request.is_write() {
                let snapshot = self.server.snapshot();
                self.server.history.lock().before_write(snapshot);
            }
        }
        let origin = self.origin(request.headers.get("host"));
        match request.service {
            Service::Aws | Service::Elb | Service::Efs => {
                // Not the copy, because AWS counts down the failures that it is to cause.
                let mut options = self.server.options.lock();
                self.server.aws.lock().answer(request, &mut options.aws, self.endpoint)
            }
            Service::Azure => self.server.azure.lock().answer(request, &options.azure, &origin, self.endpoint),
            Service::Metal => {
                let refusal = metal::authorize(request, &options).err();
                refusal.unwrap_or_else(|| self.server.metal.lock().answer(request))
            }
            _ => self.server.openstack.lock().answer(&Call::new(request, &options, origin, self.endpoint)),
        }
    }

    /// Answers a read from a snapshot. Credentials are checked against the present state, as logins are never stale.
    fn read_from(&self, Snapshot(past): &Snapshot, request: &Request) -> Reply {
        let mut options = self.server.options.lock().clone();
        let origin = self.origin(request.headers.get("host"));
        match request.service {
            Service::Aws | Service::Elb | Service::Efs => {
                let mut aws = past.aws.with_logins_of(&self.server.aws.lock());
                aws.answer(request, &mut options.aws, self.endpoint)
            }
            // An operation's status comes from the operation itself rather than from a replica, so it is never stale.
            Service::Azure if request.path.to_lowercase().contains("/operation") => {
                self.server.azure.lock().answer(request, &options.azure, &origin, self.endpoint)
            }
            Service::Azure => past.azure.with_logins_of(&self.server.azure.lock()).answer(
                request,
                &options.azure,
                &origin,
                self.endpoint,
            ),
            Service::Metal => {
                let refusal = metal::authorize(request, &options).err();
                refusal.unwrap_or_else(|| past.metal.clone().answer(request))
            }
            _ => {
                let call = Call::new(request, &options, origin, self.endpoint);
                past.openstack.with_logins_of(&self.server.openstack.lock()).answer(&call)
            }
        }
    }

    /// Prefers the name that the client used, so that the catalog works through a port mapping.
    fn origin(&self, host: Option<&String>) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", host.cloned().unwrap_or_else(|| self.address.to_string()))
    }
}

fn acceptor(tls: &Tls) -> Result<TlsAcceptor, Box<dyn std::error::Error + Send + Sync>> {
    let chain = CertificateDer::pem_slice_iter(tls.certificate_pem.as_bytes());
    let key = PrivateKeyDer::from_pem_slice(tls.key_pem.as_bytes())?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain.collect::<Result<_, _>>()?, key)?;
    Ok(Arc::new(config).into())
}

fn respond(reply: Reply) -> io::Result<Response> {
    let content_type = if reply.is_json { "application/json" } else { "text/plain" };
    let is_typed = reply.headers.iter().any(|(name, _)| name == "content-type");
    let reply = if is_typed { reply } else { reply.header("content-type", content_type) };
    let body = reply.text();
    response(reply.status, reply.headers, body)
}

fn response(status: u16, headers: Vec<(String, String)>, body: String) -> io::Result<Response> {
    let mut response = hyper::Response::builder().status(status);
    for (name, value) in headers {
        response = response.header(name, value);
    }
    response.body(Full::from(body)).map_err(io::Error::other)
}
