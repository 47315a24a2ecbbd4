//! The web page's files, which are built into the binary. `app.js` says what each script is for.

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};

macro_rules! named {
    ($($name:literal),*) => { [$(($name, include_str!($name))),*] };
}

pub fn files<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let scripts = named![
        "api.js",
        "app.js",
        "capture.js",
        "dictation.js",
        "dom.js",
        "editing.js",
        "exports.js",
        "heading.js",
        "list.js",
        "notices.js",
        "player.js",
        "search.js",
        "settings.js",
        "speakers.js",
        "store.js",
        "text.js",
        "transcript.js",
        "uploads.js",
        "wav.js",
        "waveform.js",
        "words.js"
    ];
    let mut router = Router::new()
        .route("/", file("html", include_str!("index.html")))
        .route("/style.css", file("css", include_str!("style.css")));
    for (name, script) in scripts {
        router = router.route(&format!("/{name}"), file("javascript", script));
    }
    router
}

fn file<S: Clone + Send + Sync + 'static>(kind: &'static str, body: &'static str) -> MethodRouter<S> {
    get(move || async move { ([(header::CONTENT_TYPE, format!("text/{kind}; charset=utf-8"))], body) })
}
