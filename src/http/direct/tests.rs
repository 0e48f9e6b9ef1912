use http_body_util::BodyExt as _;
use tokio::{
    io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::sleep,
};

use super::*;
use crate::http::clients::IDLE_LIMIT;

const EMPTY: &str = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

/// Answers each request with `reply`, and closes a connection after `most` of them. Tells of each connection's end,
/// with the heads of its requests.
async fn server(reply: &'static str, most: usize) -> (Url, mpsc::UnboundedReceiver<Vec<String>>) {
    let (listener, (ended, ends)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::unbounded_channel());
    let url = format!("http://{}/orders?site=A#part", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (mut stream, ended, mut heads) = (BufReader::new(stream), ended.clone(), Vec::new());
            tokio::spawn(async move {
                let mut head = String::new();
                while heads.len() < most && stream.read_line(&mut head).await.is_ok_and(|length| length > 0) {
                    if head.ends_with("\r\n\r\n") {
                        heads.push(std::mem::take(&mut head));
                        stream.write_all(reply.as_bytes()).await.unwrap();
                    }
                }
                drop(stream);
                ended.send(heads)
            });
        }
    });
    (url, ends)
}

fn direct() -> Direct {
    Direct::new(TlsConnector::new().unwrap(), Duration::from_secs(5))
}

async fn get(direct: &Direct, url: &Url) -> Result<String, String> {
    let read = async |reply: Response<Incoming>| reply.collect().await.map(|body| body.to_bytes());
    match direct.exchange(reqwest::Request::new(reqwest::Method::GET, url.clone()), read).await {
        Ok(Ok(body)) => Ok(String::from_utf8(body.into()).unwrap()),
        Ok(Err(_)) => Err("cut".into()),
        Err(Failure::NotConnected(_)) => Err("not connected".into()),
        Err(Failure::Broken(_)) => Err("broken".into()),
    }
}

#[tokio::test]
async fn one_connection_serves_request_after_request_however_a_reply_ends_and_is_closed_once_unused() {
    let replies = [
        (EMPTY, ""),
        ("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok", "ok"),
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", ""),
        ("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\nx: y\r\n\r\n", "ok"),
    ];
    let check = async |(reply, body): (&'static str, &str)| {
        let (direct, (url, mut ends)) = (direct(), server(reply, usize::MAX).await);
        for _ in 0..300 {
            assert_eq!(get(&direct, &url).await.as_deref(), Ok(body));
        }
        let (heads, port) = (ends.recv().await.unwrap(), url.port().unwrap());
        let head = format!("accept: */*\r\nuser-agent: {AGENT}\r\nhost: 127.0.0.1:{port}\r\n\r\n");
        assert_eq!(heads, vec![format!("GET /orders?site=A HTTP/1.1\r\n{head}"); 300], "{reply}");
    };
    timeout(4 * IDLE_LIMIT, futures_util::future::join_all(replies.map(check))).await.unwrap();
}

#[tokio::test]
async fn a_connection_that_the_server_has_closed_costs_no_request() {
    let replies =
        [EMPTY, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n", "HTTP/1.0 200 OK\r\n\r\n"];
    for reply in replies {
        let (direct, (url, mut ends)) = (direct(), server(reply, 1).await);
        for _ in 0..3 {
            assert_eq!(get(&direct, &url).await.as_deref(), Ok(""), "{reply}");
            assert_eq!(ends.recv().await.unwrap().len(), 1);
            // The runtime hears of the close.
            sleep(Duration::from_millis(1)).await;
        }
    }
}

#[tokio::test]
async fn a_request_that_may_have_arrived_is_not_sent_again() {
    for (reply, expected) in
        [("", "broken"), ("nonsense\r\n\r\n", "broken"), ("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nok", "cut")]
    {
        let (url, mut ends) = server(reply, 1).await;
        assert_eq!(get(&direct(), &url).await, Err(expected.into()));
        assert_eq!((ends.recv().await.unwrap().len(), ends.try_recv().ok()), (1, None));
    }
}

async fn read_head(stream: &mut BufReader<TcpStream>) {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(stream.read_line(&mut head).await.unwrap(), 0);
    }
}

#[tokio::test]
async fn a_success_that_comes_before_the_body_has_been_read_counts_only_once_all_of_that_is_written() {
    const LENGTH: u64 = 32 << 20;
    let refusal = "HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n";
    for (reply, taken, expected) in [(EMPTY, LENGTH, Some(200)), (EMPTY, 1 << 20, None), (refusal, 0, Some(413))] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
        let mut request = reqwest::Request::new(reqwest::Method::POST, url);
        *request.body_mut() = Some(vec![b'x'; LENGTH as usize].into());
        let answer = async {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            read_head(&mut stream).await;
            stream.write_all(reply.as_bytes()).await.unwrap();
            assert_eq!(tokio::io::copy(&mut (&mut stream).take(taken), &mut tokio::io::sink()).await.unwrap(), taken);
            // The server that refuses neither reads nor closes.
            (taken == 0).then_some(stream)
        };
        let direct = direct();
        let (_, status) = tokio::join!(answer, direct.exchange(request, async |reply| reply.status().as_u16()));
        assert_eq!(status.ok(), expected, "{taken}");
    }
}

#[tokio::test]
async fn requests_share_the_one_connection_that_a_server_takes() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, listener) = (socket.local_addr().unwrap(), socket.listen(1).unwrap());
    let (direct, url) = (direct(), format!("http://{address}/").parse().unwrap());
    let serve = async {
        let mut stream = BufReader::new(listener.accept().await.unwrap().0);
        // Once its backlog is full, the kernel answers no more.
        let mut backlog = Vec::new();
        while let Ok(waiting) = timeout(Duration::from_millis(200), TcpStream::connect(address)).await {
            backlog.push(waiting.unwrap());
        }
        let answer = async {
            for _ in 0..5 {
                read_head(&mut stream).await;
                stream.write_all(EMPTY.as_bytes()).await.unwrap();
            }
        };
        tokio::join!(futures_util::future::join_all([(); 4].map(|()| get(&direct, &url))), answer).0
    };
    let (first, others) = timeout(IDLE_LIMIT, async { tokio::join!(get(&direct, &url), serve) }).await.unwrap();
    assert_eq!((first, others), (Ok(String::new()), vec![Ok(String::new()); 4]));
}

#[tokio::test]
async fn each_server_has_connections_of_its_own() {
    let (direct, (one, _ends)) = (direct(), server("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n1", 9).await);
    let (other, _ends) = server("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n2", 9).await;
    for (url, expected) in [(&one, "1"), (&other, "2"), (&one, "1")] {
        assert_eq!(get(&direct, url).await.as_deref(), Ok(expected));
    }
}
