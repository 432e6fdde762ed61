//! Carries a trace across a call, in W3C's `traceparent`.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tonic::{Request, codegen::http::HeaderMap};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

const PARENT: &str = "traceparent";

/// Wraps the message in a request that continues the current span.
pub(crate) fn traced_request<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    let mut fields = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut fields);
    if let Some(parent) = fields.get(PARENT).and_then(|parent| parent.parse().ok()) {
        request.metadata_mut().insert(PARENT, parent);
    }
    request
}

/// Makes a span that has not been entered part of the caller's trace, if there is one.
pub fn join(span: &Span, headers: &HeaderMap) {
    if let Some(parent) = headers.get(PARENT).and_then(|parent| parent.to_str().ok()) {
        let fields = HashMap::from([(PARENT.to_owned(), parent.to_owned())]);
        // It fails if no traces are exported.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&fields));
    }
}
