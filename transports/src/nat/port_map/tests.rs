//! A router on loopback that has the quirks of real ones.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::net::{TcpListener, UdpSocket};

use super::*;
use crate::task::{block_on, spawn};

const LOCAL_PORT: u16 = 4000;
const DESCRIPTION: &str = "<?xml version='1.0'?><root xmlns='urn:schemas-upnp-org:device-1-0'><serviceList>
    <service><serviceType>urn:schemas-upnp-org:service:WANPPPConnection:1</serviceType><controlURL>/down</controlURL></service>
    <service><serviceType>urn:schemas-upnp-org:service:WANIPConnection:1</serviceType><controlURL>up</controlURL></service>
    </serviceList></root>";

struct MockRouter {
    external_ip: &'static str,
    /// The error for a timed lease, and for any lease.
    timed_error: Option<u16>,
    error: Cell<Option<u16>>,
    /// The duration of each port's lease.
    leases: RefCell<HashMap<u16, u32>>,
    taken: Option<u16>,
}

impl MockRouter {
    fn new() -> Self {
        let (timed_error, error, leases, taken) = Default::default();
        Self { external_ip: "203.0.113.9", timed_error, error, leases, taken }
    }

    async fn start(self) -> (Rc<Self>, PortMapper) {
        let (ssdp, http) =
            (UdpSocket::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let search = SocketAddrV4::new(Ipv4Addr::LOCALHOST, ssdp.local_addr().unwrap().port());
        let answer = format!(
            "HTTP/1.1 200 OK\r\nEXT:\r\nLocation: http://{}/igd/root.xml\r\n\r\n",
            http.local_addr().unwrap()
        );
        spawn(async move {
            while let Ok((_, from)) = ssdp.recv_from(&mut [0; 1500]).await {
                ssdp.send_to(answer.as_bytes(), from).await.unwrap();
            }
        })
        .detach();
        let router = Rc::new(self);
        let serving = router.clone();
        spawn(async move {
            while let Ok((mut stream, _)) = http.accept().await {
                let (mut request, mut buffer) = (String::new(), [0; 2000]);
                while !request.ends_with(if request.starts_with("GET") { "\r\n\r\n" } else { "Envelope>" }) {
                    let count = stream.read(&mut buffer).await.unwrap();
                    assert!(count > 0);
                    request += str::from_utf8(&buffer[..count]).unwrap();
                }
                let answer = match serving.answer(&request) {
                    Ok(body) => format!("HTTP/1.0 200 OK\r\n\r\n{body}"),
                    Err(code) => format!(
                        "HTTP/1.0 500 Error\r\n\r\n<UPnPError><errorCode>{code}</errorCode></UPnPError>"
                    ),
                };
                let _ = stream.write_all(answer.as_bytes()).await;
            }
        })
        .detach();
        (
            router,
            PortMapper {
                search,
                ..PortMapper::new(Protocol::Udp, SocketAddrV4::new(Ipv4Addr::LOCALHOST, LOCAL_PORT))
            },
        )
    }

    fn answer(&self, request: &str) -> Result<String, u16> {
        let argument =
            |name: &str| request.split_once(&format!("<{name}>")).unwrap().1.split_once('<').unwrap().0;
        if request.starts_with("GET /igd/root.xml ") {
            return Ok(DESCRIPTION.into());
        } else if request.contains("#GetExternalIPAddress") {
            let ip = if request.starts_with("POST /igd/up ") { self.external_ip } else { "0.0.0.0" };
            return Ok(format!("<NewExternalIPAddress>{ip}</NewExternalIPAddress>"));
        }
        let port = argument("NewExternalPort").parse().unwrap();
        if request.contains("#DeletePortMapping") {
            return self.leases.borrow_mut().remove(&port).map(|_| String::new()).ok_or(714);
        }
        assert_eq!([argument("NewInternalClient"), argument("NewInternalPort")], ["127.0.0.1", "4000"]);
        let seconds = argument("NewLeaseDuration").parse().unwrap();
        let conflict = (self.taken == Some(port)).then_some(718);
        if let Some(code) = self.error.get().or(self.timed_error.filter(|_| seconds > 0)).or(conflict) {
            return Err(code);
        }
        self.leases.borrow_mut().insert(port, seconds);
        Ok(String::new())
    }
}

#[test]
fn a_router_that_refuses_a_timed_lease_is_asked_for_a_permanent_one_and_gets_it_back() {
    for (timed_error, seconds) in [(None, 1200), (Some(725), 0), (Some(402), 0)] {
        block_on(async {
            let (router, mapper) = MockRouter { timed_error, ..MockRouter::new() }.start().await;
            mapper.renew().await;
            assert_eq!(mapper.address(), "203.0.113.9:4000".parse().ok());
            assert_eq!(*router.leases.borrow(), [(LOCAL_PORT, seconds)].into());
            mapper.release().await;
            assert!(router.leases.borrow().is_empty() && mapper.address().is_none());
        });
    }
}

#[test]
fn another_port_stands_in_for_a_taken_one_and_is_kept_on_renewal() {
    block_on(async {
        let (router, mapper) = MockRouter { taken: Some(LOCAL_PORT), ..MockRouter::new() }.start().await;
        mapper.renew().await;
        let address = mapper.address().unwrap();
        mapper.renew().await;
        assert_eq!(mapper.address(), Some(address));
        assert_eq!(*router.leases.borrow(), [(address.port(), 1200)].into());
    });
}

#[test]
fn a_router_behind_another_nat_is_not_asked_for_a_port() {
    for external_ip in ["192.168.0.2", "10.0.0.2", "100.64.0.2", "169.254.0.2", "127.0.0.1"] {
        block_on(async {
            let (router, mapper) = MockRouter { external_ip, ..MockRouter::new() }.start().await;
            mapper.renew().await;
            assert!(mapper.address().is_none() && router.leases.borrow().is_empty(), "{external_ip}");
        });
    }
}

#[test]
fn a_lease_that_is_not_renewed_is_withdrawn_but_still_given_back() {
    block_on(async {
        let (router, mapper) = MockRouter::new().start().await;
        for error in [None, Some(501), None, Some(501)] {
            router.error.set(error);
            mapper.renew().await;
            assert_eq!(mapper.address().is_some(), error.is_none());
        }
        mapper.release().await;
        assert!(router.leases.borrow().is_empty());
    });
}

#[test]
fn an_expired_lease_is_withdrawn_and_its_port_left_alone() {
    block_on(async {
        let (router, mapper) = MockRouter::new().start().await;
        mapper.renew().await;
        mapper.lease.borrow_mut().as_mut().unwrap().expiry = Some(SystemTime::now());
        assert_eq!(mapper.address(), None);
        mapper.release().await;
        assert_eq!(router.leases.borrow().len(), 1);
    });
}
