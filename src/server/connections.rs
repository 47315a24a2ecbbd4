//! Accepting connections, with a limit on idle time, until a signal says to stop.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

use super::App;

/// How long a connection may wait for its next request, and an upload for its next bytes.
pub const IDLE: Duration = Duration::from_secs(60);

pub async fn run(app: &App, router: Router, ready: impl FnOnce(SocketAddr)) -> io::Result<()> {
    let mut listener = TcpListener::bind(app.config.address).await?;
    let mut signals = Signals::new()?;
    ready(listener.local_addr()?);
    loop {
        let (socket, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            () = signals.next() => break,
        };
        let _ = socket.set_nodelay(true);
        let service = TowerToHyperService::new(router.clone());
        let stopping = app.stopping.clone();
        app.running.spawn(async move {
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE)
                .serve_connection(TokioIo::new(socket), service);
            let mut connection = pin!(connection.with_upgrades());
            if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    tracing::info!("finishing what is running; a second signal does not wait");
    app.stopping.cancel();
    app.running.close();
    tokio::select! {
        () = app.running.wait() => Ok(()),
        () = signals.next() => Err(io::Error::other("stopped before all requests were answered")),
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
