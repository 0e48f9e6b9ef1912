//! Finds AWS's keys as its own clients do: in the environment, by a web identity, from a container's agent, or from
//! the instance. AWS's SDK would double the build for these four requests.

use std::{path::Path, time::Duration};

use reqwest::{Client, RequestBuilder};
use serde::Deserialize;

use crate::{
    config::Tls,
    http::{Clients, Roots, fetch},
    model::{Timestamp, storable_text},
};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const REPLY_LIMIT: usize = 256 << 10;

/// As a container's agent and an instance give them.
#[derive(Deserialize)]
pub struct Credentials {
    #[serde(rename = "AccessKeyId")]
    pub key_id: String,
    #[serde(rename = "SecretAccessKey")]
    pub secret: String,
    #[serde(rename = "Token")]
    pub session: Option<String>,
    #[serde(rename = "Expiration")]
    pub expires_at: Option<Timestamp>,
}

type Environment<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

pub async fn find(
    region: &str,
    environment: Environment<'_>,
    read_file: fn(&Path) -> Result<String, String>,
) -> Result<Credentials, String> {
    let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
    if let Some((key_id, secret)) = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY")) {
        return Ok(Credentials { key_id, secret, session: variable("AWS_SESSION_TOKEN"), expires_at: None });
    }
    let http = Clients::default().builder(&Tls::default(), None, Roots::Own).map_err(|error| error.to_string())?;
    let http = http.timeout(TIME_LIMIT).build().map_err(|error| error.to_string())?;
    let in_container =
        variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("http://169.254.170.2{path}"));
    if let Some((file, role)) = variable("AWS_WEB_IDENTITY_TOKEN_FILE").zip(variable("AWS_ROLE_ARN")) {
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let url = variable("AWS_ENDPOINT_URL_STS").unwrap_or_else(|| format!("https://sts.{region}.{domain}"));
        let name = variable("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| "siding".into());
        assume_role(http.post(url), [&role, &name, &read_file(file.as_ref())?]).await
    } else if let Some(url) = in_container.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
        let from_file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(|file| read_file(file.as_ref()));
        let token = from_file.transpose()?.or_else(|| variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
        let request = token.into_iter().fold(http.get(url), |request, token| request.header("authorization", token));
        from_json("the container's agent for AWS", request).await
    } else if variable("AWS_EC2_METADATA_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        Err(format!("there are no keys for AWS; {REMEDY}"))
    } else {
        let url = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|| "http://169.254.169.254".into());
        of_instance(&http, url.trim_end_matches('/')).await.map_err(|cause| format!("{cause}; {REMEDY}"))
    }
}

const REMEDY: &str = "give this machine or pod an IAM role, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";

/// The body of a success. That of a refusal holds no keys, so it is quoted.
async fn ask(server: &str, request: RequestBuilder) -> Result<String, String> {
    let (status, body) = fetch(request, REPLY_LIMIT).await.map_err(|what| format!("{server} {what}"))?;
    if !status.is_success() {
        return Err(format!("{server} answered {}: {}", status.as_u16(), storable_text(&body, 400)));
    }
    Ok(String::from_utf8_lossy(&body).into())
}

async fn from_json(server: &str, request: RequestBuilder) -> Result<Credentials, String> {
    serde_json::from_str(&ask(server, request).await?).map_err(|_| format!("{server} gave no keys"))
}

async fn assume_role(request: RequestBuilder, [role, name, token]: [&str; 3]) -> Result<Credentials, String> {
    let form = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", name),
        ("WebIdentityToken", token),
    ];
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let answer =
        ask("AWS's STS", request.header("content-type", "application/x-www-form-urlencoded").body(form)).await?;
    let read = || {
        let document = roxmltree::Document::parse(&answer).ok()?;
        let field =
            |name| Some(document.descendants().find(|node| node.tag_name().name() == name)?.text()?.trim().to_owned());
        Some(Credentials {
            key_id: field("AccessKeyId")?,
            secret: field("SecretAccessKey")?,
            session: field("SessionToken"),
            expires_at: field("Expiration").and_then(|time| time.parse().ok()),
        })
    };
    read().ok_or_else(|| "AWS's STS gave no keys".into())
}

async fn of_instance(http: &Client, url: &str) -> Result<Credentials, String> {
    const SERVER: &str = "EC2's metadata service";
    let session = http.put(format!("{url}/latest/api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", "60");
    let session = ask(SERVER, session).await?;
    let get = |role: &str| {
        let url = format!("{url}/latest/meta-data/iam/security-credentials/{role}");
        http.get(url).header("x-aws-ec2-metadata-token", &session)
    };
    let roles = ask(SERVER, get("")).await?;
    from_json(SERVER, get(roles.lines().next().unwrap_or_default())).await
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderMap, Method, StatusCode, Uri};

    use super::*;

    /// Answers only the requests that AWS documents.
    async fn stand_in(method: Method, uri: Uri, headers: HeaderMap, form: String) -> Result<String, StatusCode> {
        let has = |name, value| headers.get(name).is_some_and(|own| own == value);
        let json = |id| {
            format!(r#"{{"AccessKeyId":"{id}","SecretAccessKey":"s","Token":"t","Expiration":"2030-01-31T08:00:00Z"}}"#)
        };
        let in_session = has("x-aws-ec2-metadata-token", "session");
        let assumes = "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=arn%3Ar&RoleSessionName=siding&WebIdentityToken=filed";
        Ok(match (method.as_str(), uri.path()) {
            ("PUT", "/latest/api/token") if headers.contains_key("x-aws-ec2-metadata-token-ttl-seconds") => {
                "session".into()
            }
            ("GET", "/latest/meta-data/iam/security-credentials/") if in_session => "role\n".into(),
            ("GET", "/latest/meta-data/iam/security-credentials/role") if in_session => json("instance"),
            ("GET", "/") if has("authorization", "filed") => json("container"),
            ("POST", "/") if form == assumes => "<R xmlns='https://sts.amazonaws.com/doc/2011-06-15/'><Credentials>\
                <AccessKeyId>web</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>\
                <Expiration>2030-01-31T08:00:00Z</Expiration></Credentials></R>"
                .into(),
            _ => return Err(StatusCode::FORBIDDEN),
        })
    }

    #[tokio::test]
    async fn the_first_place_that_is_set_up_gives_the_keys() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(stand_in)).into_future());
        let mut set = vec![("AWS_EC2_METADATA_SERVICE_ENDPOINT", &*url), ("AWS_ENDPOINT_URL_STS", &url)];
        for (added, expected) in [
            (vec![], Ok("instance")),
            (vec![("AWS_EC2_METADATA_DISABLED", "true")], Err("there are no keys")),
            (vec![("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*url)], Err("agent for AWS answered 403")),
            (vec![("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "f")], Ok("container")),
            (vec![("AWS_WEB_IDENTITY_TOKEN_FILE", "f"), ("AWS_ROLE_ARN", "arn:r")], Ok("web")),
            (vec![("AWS_ACCESS_KEY_ID", "own"), ("AWS_SECRET_ACCESS_KEY", "s"), ("AWS_SESSION_TOKEN", "t")], Ok("own")),
        ] {
            set.extend(added);
            let environment = |name: &str| set.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).into());
            match (find("eu-west-1", &environment, |_| Ok("filed".into())).await, expected) {
                (Ok(found), Ok(id)) => {
                    assert_eq!((&*found.key_id, &*found.secret, found.session.as_deref()), (id, "s", Some("t")));
                    assert_eq!(found.expires_at.is_some(), id != "own");
                }
                (Err(error), Err(cause)) => assert!(error.contains(cause), "{error}"),
                (found, _) => panic!("expected {expected:?}, found {:?}", found.map(|it| it.key_id)),
            }
        }
    }
}
