//! An OTLP collector that keeps every span.

use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::Span,
};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

#[derive(Clone)]
pub struct Collector {
    pub url: String,
    spans: Arc<Mutex<Vec<Span>>>,
}

impl Collector {
    pub fn start() -> Self {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let collector = Self { url: format!("http://{}", incoming.local_addr().unwrap()), spans: Arc::default() };
        let service = TraceServiceServer::new(collector.clone());
        tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
        collector
    }

    pub fn spans(&self) -> Vec<Span> {
        self.spans.lock().unwrap().clone()
    }

    /// For each span, the names from its root down to it, as in `event > run > call`.
    pub fn paths(&self) -> Vec<String> {
        let spans = self.spans();
        let parent = |span: &&Span| {
            spans.iter().find(|other| (&other.trace_id, &other.span_id) == (&span.trace_id, &span.parent_span_id))
        };
        let path = |span| {
            let names = Vec::from_iter(std::iter::successors(Some(span), parent).map(|span| span.name.as_str()));
            Vec::from_iter(names.into_iter().rev()).join(" > ")
        };
        spans.iter().map(path).collect()
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let scopes = request.into_inner().resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.spans.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}
