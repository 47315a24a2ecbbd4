//! Accepting connections, with a limit on idle time, until a signal says to stop.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};

use super::config::IDLE;
use super::{App, wyoming};

pub async fn run(app: &Arc<App>, router: Router, ready: impl FnOnce(SocketAddr)) -> io::Result<()> {
    let http = bind(app.config.address).await?;
    let wyoming = match app.config.wyoming {
        Some(address) => Some(bind(address).await?),
        None => None,
    };
    let mut signals = Signals::new()?;
    ready(http.local_addr()?);
    app.running.spawn(accept(app.clone(), http, move |app, socket| serve_http(app, socket, router.clone())));
    if let Some(listener) = wyoming {
        let address = listener.local_addr()?;
        let caution = if address.ip().is_loopback() {
            ""
        } else {
            " and needs no key, so anyone who reaches it can use it"
        };
        tracing::warn!("Wyoming is on tcp://{address}{caution}");
        app.running.spawn(accept(app.clone(), listener, wyoming::serve));
    }
    signals.next().await;
    tracing::info!("finishing what is running; a second signal does not wait");
    app.stopping.cancel();
    app.running.close();
    tokio::select! {
        () = app.running.wait() => Ok(()),
        () = signals.next() => Err(io::Error::other("stopped before all requests were answered")),
    }
}

async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .map_err(|error| io::Error::other(format!("cannot serve on {address}: {error}")))
}

async fn accept<F>(app: Arc<App>, mut listener: TcpListener, serve: impl Fn(Arc<App>, TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    while let Some((socket, _)) = app.stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
        let _ = socket.set_nodelay(true);
        app.running.spawn(serve(app.clone(), socket));
    }
}

async fn serve_http(app: Arc<App>, socket: TcpStream, router: Router) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router));
    let mut connection = pin!(connection.with_upgrades());
    if app.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

struct Signals(#[cfg(unix)] [tokio::signal::unix::Signal; 2]);

impl Signals {
    #[cfg(unix)]
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    #[cfg(unix)]
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    }

    #[cfg(not(unix))]
    fn new() -> io::Result<Self> {
        Ok(Self())
    }

    #[cfg(not(unix))]
    async fn next(&mut self) {
        let _ = tokio::signal::ctrl_c().await;
    }
}
