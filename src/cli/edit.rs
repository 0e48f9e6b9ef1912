//! `siding parked edit`. No byte changes that the operator did not change, and their work is never thrown away.

use std::{
    env, fs,
    io::{Read as _, Write as _},
    process::{Command, ExitCode},
};

use anyhow::{Context as _, Result, bail, ensure};
use reqwest::{Method, header::IF_MATCH};
use serde::Serialize;
use tempfile::TempPath;

use super::{
    Client, Usage, act,
    arguments::{Confirming, Edit},
    correct, exit_status,
    output::{can_ask, local_time, tell},
    send, show,
    wait::{self, Waited},
};
use crate::{
    model::{Action, ParkedDetail, ParkedMessage, Status, decode_text},
    ops::ActionRequest,
};

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    message: ParkedMessage,
    #[serde(flatten)]
    waited: Option<Waited>,
}

pub async fn run(client: &Client, edit: Edit) -> Result<ExitCode> {
    let Edit { id, file, revision, retry, at, wait, confirming: Confirming { dry_run, selection, note, .. }, .. } =
        edit;
    let Some(id) = id.filter(|_| !dry_run && selection.is_none()) else {
        let example = "siding parked edit --error-group GROUP --set '$.siteid=BEDFORD'";
        return Err(
            Usage(format!("give one message's id, or say what to change with --set or --replace: {example}")).into()
        );
    };
    let message = client.get::<ParkedDetail>(&["parked", &id.to_string()]).await?.message;
    ensure!(message.status == Status::Hold, crate::ops::not_editable(message.id, message.status));
    let revision = revision.unwrap_or(message.revision);
    let (mut payload, mut draft) = (Vec::new(), None);
    if let Some(file) = &file {
        send::open(file)?.read_to_end(&mut payload).with_context(|| format!("cannot read {}", file.display()))?;
        // What a failed command leaves in a pipe or a redirection.
        ensure!(!payload.is_empty(), "{} is empty; nothing was saved", send::name(file));
    } else {
        let original = show::payload(client, id, Some(revision)).await?.unwrap_or_default();
        let path = draft.insert(run_editor(id, &original)?);
        payload = without_added_newline(&original, fs::read(path).context("cannot read the edited file")?);
        if payload == original || payload.is_empty() {
            let cause = if payload == original { "is unchanged" } else { "was emptied" };
            client.print(&message, format!("The payload {cause}; message {id} stays on hold as it was."))?;
            return Ok(exit_status(!retry));
        }
    }

    if let Some(fault) = json_fault(&payload) {
        tell(format!("warning: the new payload starts like JSON but is not valid: {fault}"));
    }
    let request = client.request(Method::PUT, client.url(&["parked", &id.to_string(), "payload"]));
    let request = request.header(IF_MATCH, format!("\"{revision}\"")).query(&[("note", &note)]).body(payload.clone());
    let saved = match (client.fetch::<ParkedMessage>(request).await, draft) {
        (Ok(saved), _) => saved,
        (Err(error), None) => return Err(error),
        (Err(error), Some(draft)) => {
            let path = draft.keep()?;
            // If this fails, the file still holds the text as the editor left it.
            let _ = fs::write(&path, payload);
            bail!(
                "{error:#}\n  = help: your text is kept; to save it later: siding parked edit {id} {}",
                path.display()
            );
        }
    };
    let done = format!("Saved revision {} of message {id}", saved.revision);
    if !retry {
        client.print(&saved, format!("{done}. It stays on hold until: siding parked retry {id}"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let retried =
        act::one(client, Action::Retry, saved.id, &ActionRequest { note, revision: Some(saved.revision), at }).await;
    let (message, mut waited) = (retried.context("the edit was saved, but the retry failed")?, None);
    let mut text = match at {
        Some(at) => format!("{done}, to be retried at {}.", local_time(at)),
        None => format!("{done} and retried it."),
    };
    if let Some(patience) = wait.patience() {
        text += &format!(" {}", waited.insert(wait::outcomes(client, vec![message.id], patience).await?));
    }
    client.print(&Report { message, waited }, text)?;
    if !client.json && waited.is_some_and(|waited| waited.all_delivered()) {
        // It is only an offer, and the edit has done what was asked.
        correct::suggest(client, &saved).await.ok();
    }
    Ok(exit_status(waited.is_none_or(|waited| waited.all_delivered())))
}

/// The file is readable by its owner alone.
fn run_editor(id: i64, payload: &[u8]) -> Result<TempPath> {
    let chosen =
        ["VISUAL", "EDITOR"].into_iter().find_map(|name| env::var(name).ok().filter(|it| !it.trim().is_empty()));
    let editor = chosen.or_else(|| can_ask().then(|| "vi".into()));
    let editor = editor.ok_or_else(|| Usage("name a file with the new payload, or set VISUAL or EDITOR".into()))?;
    let suffix = match payload.trim_ascii_start().first() {
        Some(b'{' | b'[') => ".json",
        Some(b'<') => ".xml",
        _ => ".txt",
    };
    let file = tempfile::Builder::new().prefix(&format!("siding-{id}-")).suffix(suffix).tempfile();
    let mut file = file.context("cannot make a temporary file for the editor")?;
    file.write_all(payload).context("cannot write the temporary file for the editor")?;
    let path = file.into_temp_path();
    // Through the shell, since the variable may hold arguments, as in `code --wait`.
    let status = Command::new("sh").arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg(&path).status();
    let status = status.context("cannot start the editor")?;
    if !status.success() {
        let changed = fs::read(&path).is_ok_and(|text| text != payload);
        let kept = if changed { format!("; your text is in {}", path.keep()?.display()) } else { String::new() };
        bail!("the editor {editor:?} failed ({status}), so nothing was saved{kept}");
    }
    Ok(path)
}

fn json_fault(payload: &[u8]) -> Option<serde_json::Error> {
    let text = decode_text(payload, encoding_rs::UTF_8).ok()?;
    serde_json::from_str::<serde::de::IgnoredAny>(&text).err().filter(|_| text.trim_start().starts_with(['{', '[']))
}

/// Most editors end a file with a newline unasked.
fn without_added_newline(original: &[u8], mut edited: Vec<u8>) -> Vec<u8> {
    if !original.ends_with(b"\n") && edited.pop_if(|last| *last == b'\n').is_some() && !original.ends_with(b"\r") {
        edited.pop_if(|last| *last == b'\r');
    }
    edited
}

#[cfg(test)]
mod tests {
    use super::{json_fault, without_added_newline};

    #[test]
    fn only_broken_json_earns_a_warning() {
        assert_eq!(json_fault(b"{\n\"a\": }").map(|fault| fault.line()), Some(2));
        assert!([&b"\xef\xbb\xbf{}"[..], b"<a/>", b"plain", b"{\xff"].iter().all(|text| json_fault(text).is_none()));
    }

    #[test]
    fn only_a_final_newline_that_the_original_lacked_is_removed() {
        for (original, edited, saved) in [
            ("a", "b\n", "b"),
            ("a\r\nb", "a\r\nc\r\n", "a\r\nc"),
            ("a\n", "b\n", "b\n"),
            ("a\r", "b\r\n", "b\r"),
            ("a", "b\n\n", "b\n"),
            ("a\n", "b", "b"),
        ] {
            assert_eq!(without_added_newline(original.as_bytes(), edited.into()), saved.as_bytes(), "{edited:?}");
        }
    }
}
