//! A relay on loopback, and clients that keep or break its rules.

use std::future::poll_fn;

use async_io::Async;
use async_tungstenite::tungstenite::Message as Frame;
use async_tungstenite::tungstenite::client::IntoClientRequest;
use ed25519_dalek::Signer;
use smol::Task;
use smol::future::{or, zip};
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::net::{TcpListener, TcpStream};
use smol::stream::StreamExt;

use super::channel::{Channel, GREETING};
use super::client::{Registration, Route, call, caller_key, register, request, slot_of};
use super::message::{Message, call_challenge, claim_challenge};
use super::server::{MAX_CLIENTS, serve};
use super::*;
use crate::task::{block_on, spawn};
use crate::ticket::Purpose;
use crate::transport::{Connection, Path, tcp};
use crate::{Bootstrap, Connector, Host, HostConfig, HostEvent, Identity, Ticket, Transport, link};

const NAME: &str = "127.0.0.1";

struct Relay {
    address: String,
    _serving: Task<()>,
}

impl Relay {
    fn start(config: RelayConfig) -> Self {
        let listener = tcp::listen("127.0.0.1:0".parse().unwrap(), false).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        Self { address, _serving: spawn(serve(Async::new(listener).unwrap(), config)) }
    }

    async fn channel(&self) -> Channel {
        Route::new(&self.address, &Connector::default()).unwrap().open().await.unwrap()
    }

    /// A channel as a web server would pass it on for a client at `address`.
    async fn forwarded_channel(&self, address: &str) -> Channel {
        let mut request = format!("ws://{}", self.address).into_client_request().unwrap();
        request.headers_mut().insert("x-forwarded-for", address.parse().unwrap());
        let stream: crate::connector::Stream = Box::new(TcpStream::connect(&*self.address).await.unwrap());
        let socket = async_tungstenite::client_async(request, stream).await.unwrap().0;
        Channel::initiate(websocket::into_stream(socket)).await.unwrap()
    }

    async fn claim(&self, identity: &Identity) -> Result<Registration, RelayError> {
        Registration::claim(&self.address, &host_config(identity)).await
    }

    async fn refuses_call(&self, ticket: &Ticket) -> Refusal {
        refusal(call(&self.address, &Connector::default(), ticket).await)
    }
}

fn host_config(identity: &Identity) -> HostConfig {
    HostConfig::new(identity.clone(), Transport::Tcp, Bootstrap::None)
}

fn with_token() -> RelayConfig {
    RelayConfig { token: Some("sesame".into()), ..RelayConfig::default() }
}

fn refusal<T>(outcome: Result<T, RelayError>) -> Refusal {
    match outcome.map(drop) {
        Err(RelayError::Refused(refusal)) => refusal,
        other => panic!("{other:?}"),
    }
}

fn signed_call(channel: &Channel, ticket: &Ticket, signer: &Ticket) -> Message {
    let slot = slot_of(ticket);
    Message::Call {
        slot,
        signature: caller_key(signer).sign(&call_challenge(&channel.binding, &slot)).to_bytes(),
    }
}

#[test]
fn one_address_gets_only_its_share_of_the_relay() {
    block_on(async {
        let (relay, mut registrations) = (Relay::start(RelayConfig::default()), Vec::new());
        for _ in 0..MAX_CLIENTS.1 {
            let mut registration = relay.claim(&Identity::generate()).await.unwrap();
            registrations.push(spawn(async move { registration.next_call().await }));
        }
        assert_eq!(refusal(relay.claim(&Identity::generate()).await), Refusal::Busy);
    });
}

#[test]
fn a_claim_holds_only_from_the_host_for_this_connection_and_name() {
    block_on(async {
        let (relay, host) = (Relay::start(RelayConfig::default()), Identity::generate());
        let (slot, caller_key) = (slot_of(&host.ticket()), [1; 32]);
        let claim = async |signer: &Identity, binding: Option<&[u8]>, name| {
            let mut channel = relay.channel().await;
            register(&mut channel, NAME, None).await.unwrap();
            let challenge = claim_challenge(binding.unwrap_or(&channel.binding), name, &slot, &caller_key);
            let signature = signer.sign_blinded(Purpose::RelaySlot, &challenge);
            channel.queue(&Message::Claim { slot, caller_key, signature }).unwrap();
            request(&mut channel, &Message::Ping).await
        };
        let elsewhere = relay.channel().await.binding;
        assert_eq!(refusal(claim(&Identity::generate(), None, NAME).await), Refusal::Signature);
        assert_eq!(refusal(claim(&host, Some(&elsewhere), NAME).await), Refusal::Signature);
        assert_eq!(refusal(claim(&host, None, "other.example").await), Refusal::Signature);
        claim(&host, None, NAME).await.unwrap();
    });
}

#[test]
fn a_relay_that_passes_a_hosts_messages_to_another_gains_neither_its_token_nor_its_slot() {
    for (config, expected) in [(with_token(), Refusal::Token), (RelayConfig::default(), Refusal::Signature)] {
        block_on(async {
            let (relay, listener) = (Relay::start(config), TcpListener::bind("127.0.0.1:0").await.unwrap());
            let passing_on = async {
                let mut near = Channel::respond(Box::new(listener.accept().await.unwrap().0)).await.unwrap();
                let mut far = relay.channel().await;
                loop {
                    let message = near.receive().await.unwrap();
                    far.send(&message).await.unwrap();
                    if !matches!(message, Message::Claim { .. }) {
                        near.send(&far.receive().await?).await.unwrap();
                    }
                }
            };
            let config =
                HostConfig { relay_token: Some("sesame".into()), ..host_config(&Identity::generate()) };
            let address = listener.local_addr().unwrap().to_string();
            let _host = spawn(async move { Registration::claim(&address, &config).await });
            assert_eq!(refusal::<()>(passing_on.await), expected);
        });
    }
}

#[test]
fn a_relay_that_knows_its_names_takes_hosts_under_no_other() {
    block_on(async {
        let relay =
            Relay::start(RelayConfig { names: vec!["Relay.example".into()], ..RelayConfig::default() });
        assert_eq!(refusal(relay.claim(&Identity::generate()).await), Refusal::Name);
        register(&mut relay.channel().await, "relay.example", None).await.unwrap();
    });
}

#[test]
fn guesses_count_by_the_forwarded_address_only_if_the_web_server_is_trusted() {
    for trusted_proxies in [vec![], vec![NAME.parse().unwrap()]] {
        block_on(async {
            let is_trusted = !trusted_proxies.is_empty();
            let relay = Relay::start(RelayConfig { trusted_proxies, ..with_token() });
            let guess = async |from: &str, token| {
                register(&mut relay.forwarded_channel(from).await, NAME, Some(token)).await
            };
            for claimed in 0..10 {
                assert_eq!(
                    refusal(guess(&format!("10.0.0.{claimed}, 192.0.2.1"), "guess").await),
                    Refusal::Token
                );
            }
            assert_eq!(refusal(guess("192.0.2.1", "sesame").await), Refusal::TooManyGuesses);
            assert_eq!(guess("192.0.2.2", "sesame").await.is_ok(), is_trusted);
        });
    }
}

#[test]
fn whoever_has_only_seen_a_slot_or_a_call_never_reaches_the_host() {
    block_on(async {
        let (relay, host) = (Relay::start(RelayConfig::default()), Identity::generate());
        let (mut registration, ticket) = (relay.claim(&host).await.unwrap(), host.ticket());
        let strangers = async {
            let seen = signed_call(&relay.channel().await, &ticket, &ticket);
            assert_eq!(refusal(request(&mut relay.channel().await, &seen).await), Refusal::Signature);
            let mut channel = relay.channel().await;
            let forged = signed_call(&channel, &ticket, &Identity::generate().ticket());
            assert_eq!(refusal(request(&mut channel, &forged).await), Refusal::Signature);
        };
        or(strangers, async { panic!("the host heard: {}", registration.next_call().await.is_some()) }).await;
    });
}

#[test]
fn a_ticket_holder_that_floods_keeps_no_other_guest_out() {
    block_on(async {
        let relay = Relay::start(RelayConfig {
            trusted_proxies: vec![NAME.parse().unwrap()],
            ..RelayConfig::default()
        });
        let config = HostConfig {
            relay: Some(relay.address.clone()),
            bind: NAME.parse().ok(),
            ..host_config(&Identity::generate())
        };
        let host = Host::start(config).await.unwrap();
        host.published().await;
        let (ticket, mut flood) = (host.ticket(), Vec::new());
        // The guest is spliced first, so it is the oldest of more handshakes than the host keeps.
        let stream = call(&relay.address, &Connector::default(), &ticket).await.unwrap();
        for _ in 0..70 {
            let mut channel = relay.forwarded_channel("192.0.2.1").await;
            let call = signed_call(&channel, &ticket, &ticket);
            request(&mut channel, &call).await.unwrap();
            flood.push(channel);
        }
        let mut guest = Connection::initiate(stream, ticket.into(), Path::Memory).await.unwrap();
        guest.queue(&link::Frame::Hello(link::Hello::default()));
        poll_fn(|cx| guest.poll_flush(cx)).await.unwrap();
        while !matches!(poll_fn(|cx| host.poll_event(cx)).await, HostEvent::Incoming(_)) {}
    });
}

#[test]
fn calls_that_go_unanswered_are_limited_for_each_address_alone() {
    block_on(async {
        let relay = Relay::start(RelayConfig {
            trusted_proxies: vec![NAME.parse().unwrap()],
            ..RelayConfig::default()
        });
        let host = Identity::generate();
        let (mut registration, ticket) = (relay.claim(&host).await.unwrap(), host.ticket());
        let place = async |from| {
            let mut channel = relay.forwarded_channel(from).await;
            channel.send(&signed_call(&channel, &ticket, &ticket)).await.unwrap();
            channel
        };
        let mut flood = Vec::new();
        for _ in 0..32 {
            flood.push((place("192.0.2.1").await, registration.next_call().await.unwrap().source));
        }
        assert_eq!(refusal(place("192.0.2.1").await.receive().await), Refusal::Busy);
        let _guest = place("192.0.2.2").await;
        assert_ne!(registration.next_call().await.unwrap().source, flood[0].1);
    });
}

#[test]
fn one_connection_holds_two_hundred_slots_and_gives_each_up_alone() {
    block_on(async {
        let relay = Relay::start(RelayConfig::default());
        let identities: Vec<_> = (0..257).map(|_| Identity::generate()).collect();
        let mut registration = relay.claim(&identities[0]).await.unwrap();
        registration.set_identities(&identities[..200]).await.unwrap();
        registration.set_identities(&identities[1..200]).await.unwrap();
        assert_eq!(relay.refuses_call(&identities[0].ticket()).await, Refusal::NoHost);
        for ticket in [1, 199].map(|index| identities[index].ticket()) {
            let answering = async {
                let mut call = registration.next_call().await.unwrap();
                assert_eq!(call.identity.ticket(), ticket);
                call.answer().await.unwrap().write_all(b"hello").await.unwrap();
            };
            let (guest, ()) = zip(call(&relay.address, &Connector::default(), &ticket), answering).await;
            let mut heard = Vec::new();
            guest.unwrap().read_to_end(&mut heard).await.unwrap();
            assert_eq!(heard, b"hello");
        }
        assert_eq!(refusal(registration.set_identities(&identities).await), Refusal::Busy);
        assert_eq!(relay.refuses_call(&identities[1].ticket()).await, Refusal::NoHost);
    });
}

#[test]
fn another_version_or_another_service_is_named_as_such() {
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        for (scheme, answer, expected) in [
            ("", &b"mcpwire\x01"[..], "upgrade mcpwire on the relay"),
            ("", b"mcpwire\x09", "upgrade mcpwire on this machine"),
            ("", b"SSH-2.0-other\r\n", "not a relay"),
            ("ws://", b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n", "status 404"),
        ] {
            let serving = async {
                let mut stream = listener.accept().await.unwrap().0;
                stream.write_all(answer).await.unwrap();
                stream
            };
            let (address, ticket) =
                (format!("{scheme}{}", listener.local_addr().unwrap()), Identity::generate().ticket());
            let error = zip(call(&address, &Connector::default(), &ticket), serving).await.0.err().unwrap();
            assert!(error.to_string().contains(expected), "{error}");
        }
        let relay = Relay::start(RelayConfig::default());
        for opening in [&b"mcpwire\x09more"[..], b""] {
            let (mut stream, mut greeting) = (TcpStream::connect(&*relay.address).await.unwrap(), [0; 8]);
            stream.write_all(opening).await.unwrap();
            stream.read_exact(&mut greeting).await.unwrap();
            assert_eq!(greeting, GREETING);
        }
    });
}

#[test]
fn a_web_servers_pings_are_answered_and_are_not_data() {
    block_on(async {
        let (near, far) = crate::transport::memory::duplex();
        let (client, server) =
            zip(async_tungstenite::client_async("ws://relay", near), websocket::accept(Box::new(far))).await;
        let (mut client, mut server, mut heard) = (client.unwrap().0, server.unwrap().0, [0; 4]);
        for frame in [Frame::binary("da"), Frame::Ping("ping".into()), Frame::binary(""), Frame::binary("ta")]
        {
            client.send(frame).await.unwrap();
        }
        server.read_exact(&mut heard).await.unwrap();
        assert_eq!(&heard, b"data");
        assert_eq!(client.next().await.unwrap().unwrap(), Frame::Pong("ping".into()));
    });
}
