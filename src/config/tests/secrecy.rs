//! A secret shows in no error, and the service is told of each so that it can keep them out of logs.

use super::Folder;

const SECRET: &str = "hunter2";

#[test]
fn no_error_shows_a_secret() {
    let folder = Folder::new().with("API_TOKEN", SECRET).with("ADDRESS", "http://a:hunter2@b:x");
    folder.write("secret", SECRET);
    for changes in [
        "providers.kafka.password = 'hunter2'",
        "providers.kafka.pasword = 'hunter2'",
        "providers.kafka.password = ['hunter2']",
        "providers.kafka.password = 'a${hunter2'",
        "providers.kafka.password = '${NOT_SET:-hunter2}'",
        "providers.kafka = { password = 'hunter2', type = 'amqp' }",
        "providers.kafka.bootstrap_servers = 'user:hunter2@kafka:9092'",
        "providers.kafka.properties.sasl.jaas.config = 'Module required password=\"hunter2\";'",
        "providers.kafka.tls = { key = '''\n-----BEGIN\nhunter2''', oops = 1 }",
        "service.database = 'postgres://a:hunter2@b:port/c'",
        "service.listen = 1 # the password is hunter2",
        "service.log_format = '${API_TOKEN}'",
        "service.log_format = '${file:secret}'",
        "service.log_format = '${ADDRESS}'",
        "queues.orders.endpoint = 'https://example.com/hooks/hunter2'",
        "endpoints.erp.url = 'ftp://example.com/?key=hunter2'",
        "endpoints.erp.url = '${ADDRESS}'",
        "endpoints.erp = { timeout = 0, headers = { X-Anything = 'hunter2' } }",
        "endpoints.erp.headers = ['Authorization: Bearer hunter2']",
        "auth.tokens.ops = 'hunter2'",
        "auth.tokens = { a = { token = 'hunter2', role = 'viewer' }, b = { token = 'hunter2', role = 'viewer' } }",
        "password = hunter2",
        "password: hunter2",
        "password = 'hunter2",
        "password = \"hunter2\\q\"",
        "password = 'a'hunter2'",
        "password = 'a'\npassword = 'hunter2'",
        "password = 'a\nhunter2 = b'",
        "password =\nhunter2",
        "password = \"\"\"\nhunter2 = \\q\n\"\"\"",
        "hunter2==",
        "[providers.kafka]\nusername = \"a password = \"hunter2\"",
        "[providers.kafka]\nusername = a # hunter2",
        "[providers.kafka]\nusername = '''a\npassword = 'hunter2'",
    ] {
        let errors = folder.errors(changes);
        assert!(!errors.contains(SECRET), "{errors}");
    }
}

#[test]
fn a_secret_stays_hidden_however_the_text_around_it_is_damaged() {
    let clean = r#"
        [providers.kafka]
        username = "siding"
        password = "hunter2"
        [endpoints.erp]
        timeout = "5s"
        url = "http://user:hunter2@localhost/"
        headers = { Accept = "*/*", apikey = "hunter2" }
        [auth.tokens]
        ops = { role = "viewer", token = "hunter2", queues = ["orders"] }
    "#;
    let folder = Folder::new();
    let edits = (0..clean.len()).flat_map(|at| ["", "\"", "'''", "\n", "#", "["].map(|piece| (at, piece)));
    for (at, piece) in edits {
        let mut text = clean.to_owned();
        text.replace_range(at..=at, piece);
        let errors = folder.change(&text).err().map(|problems| problems.to_string()).unwrap_or_default();
        assert!(!errors.contains(SECRET), "{text}\n{errors}");
    }
}

#[test]
fn every_secret_is_redacted_and_nothing_else() {
    let folder = Folder::new().with("SITE_TOKEN", "from-variable");
    folder.write("secret", "from-file\n");
    let changes = r#"
        service.database = "postgres://siding:db%40secret@localhost/siding"
        auth.tokens.ops = { token = "ops-token", role = "viewer" }
        [providers.kafka]
        security_protocol = "SASL_SSL"
        sasl_mechanism = "PLAIN"
        username = "kafka-user"
        password = "kafka-secret"
        properties = { ssl.keystore.password = "store-secret", client.id = "plain-client" }
        [endpoints.erp]
        url = "http://localhost/${SITE_TOKEN}?api_key=query%2Bsecret&site=bedford"
        [endpoints.erp.headers]
        Authorization = "Basic dXNlcjpiYXNpYy1zZWNyZXQ="
        X-Forwarded = "Bearer bearer-secret"
        X-Other = "${file:secret}"
        X-Routing-Key = "work-orders"
        Content-Type = "application/json"
    "#;
    let settings = folder.change(changes).unwrap();
    let secrets = "db%40secret db@secret ops-token kafka-secret store-secret from-variable query+secret query%2Bsecret \
                   dXNlcjpiYXNpYy1zZWNyZXQ= basic-secret bearer-secret from-file";
    for secret in secrets.split(' ') {
        assert_eq!(settings.secrets.redact(secret.into()), "[secret]");
        assert!(!format!("{settings:?}").contains(secret), "{secret}");
    }
    let ordinary = "siding kafka-user plain-client localhost bedford work-orders application/json";
    assert_eq!(settings.secrets.redact(ordinary.into()), ordinary);
}
