//! Accepts connections and hands each whole request to a thread that may block.

use std::{
    error::Error,
    sync::{Arc, atomic::Ordering},
};

use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
};
use tokio_rustls::TlsAcceptor;

use super::{Shared, forward::Outcome};

pub(super) async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).ok();
        let (tls, shared) = (tls.clone(), Arc::clone(&shared));
        tokio::spawn(async move {
            let Some(tls) = tls else { return converse(stream, shared).await };
            if let Ok(stream) = tls.accept(stream).await {
                converse(stream, shared).await;
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, shared: Arc<Shared>) {
    let service = service_fn(move |request| answer(request, Arc::clone(&shared)));
    // Broken connections are what this proxy is for.
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok();
}

/// An error makes hyper close the connection without a reply.
async fn answer(
    request: Request<Incoming>,
    shared: Arc<Shared>,
) -> Result<Response<Full<Bytes>>, Box<dyn Error + Send + Sync>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    shared.busy.fetch_add(1, Ordering::SeqCst);
    let handling = tokio::task::spawn_blocking(move || {
        let outcome = shared.handle(head, body);
        shared.busy.fetch_sub(1, Ordering::SeqCst);
        outcome
    });
    match handling.await? {
        Outcome::Reply(reply) => Ok(reply.map(Full::from)),
        Outcome::Close => Err("closed on purpose".into()),
        Outcome::Hang => std::future::pending().await,
    }
}
