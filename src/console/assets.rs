//! The scripts, the style sheet and the icon, embedded so that the console needs no other host.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};

macro_rules! embedded {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = embedded![
    "actions.js",
    "alerts.js",
    "api.js",
    "attention.js",
    "audit.js",
    "browse.js",
    "bulk.js",
    "bytes.js",
    "chart.js",
    "console.css",
    "correct.js",
    "dialog.js",
    "diff.js",
    "dom.js",
    "editor.js",
    "endpoints.js",
    "erase.js",
    "find.js",
    "follow.js",
    "groups.js",
    "icon.svg",
    "instances.js",
    "message.js",
    "nodes.js",
    "oneline.js",
    "overview.js",
    "pace.js",
    "payload.js",
    "preview.js",
    "proof.js",
    "remedy.js",
    "reprocessing.js",
    "saving.js",
    "seek.js",
    "session.js",
    "rules.js",
    "shadow.js",
    "shortlist.js",
    "spreadsheet.js",
    "syntax.js",
    "systems.js",
    "tracking.js",
    "words.js",
];

/// One tag for all, so that after an upgrade a browser replaces them together.
static TAG: LazyLock<String> =
    LazyLock::new(|| format!("\"{}\"", crate::auth::digest(&ASSETS.iter().map(|(_, text)| *text).collect::<String>())));

pub(super) async fn serve(Path(name): Path<String>, headers: HeaderMap) -> Response {
    let Some((_, text)) = ASSETS.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let caching = [(header::ETAG, TAG.as_str()), (header::CACHE_CONTROL, "no-cache")];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|tag| tag == TAG.as_str()) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    (caching, [(header::CONTENT_TYPE, media_type)], *text).into_response()
}

#[cfg(test)]
mod tests {
    use super::ASSETS;

    #[test]
    fn every_asset_and_every_pages_script_is_embedded() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/console/assets")).unwrap();
        let files = folder.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        for name in files.chain(crate::console::PAGES.iter().map(|page| page.script.to_owned())) {
            assert!(ASSETS.iter().any(|(embedded, _)| *embedded == name), "{name}");
        }
    }
}
