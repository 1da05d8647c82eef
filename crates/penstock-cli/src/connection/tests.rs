use super::{Gate, Ticket};

#[test]
fn each_connection_goes_to_the_worker_that_has_fewest() {
    let gate = Gate::new(3);
    let mut tickets: Vec<_> = (0..6).map(|_| gate.admit(100).unwrap()).collect();
    assert_eq!(tickets.iter().map(Ticket::worker).collect::<Vec<_>>(), [0, 1, 2, 0, 1, 2]);

    tickets.retain(|ticket| ticket.worker() != 1);
    let next = [(); 3].map(|()| gate.admit(100).unwrap());
    assert_eq!(next.each_ref().map(Ticket::worker), [1, 1, 0]);
}

#[test]
fn an_ipv6_client_s_connections_are_counted_by_prefix() {
    let gate = Gate::new(1);
    let connect = |address: &str| {
        let mut ticket = gate.admit(100).unwrap();
        ticket.claim(address.parse().unwrap(), 56, 1).then_some(ticket)
    };
    let first = connect("2001:db8:0:1::1").unwrap();
    assert!(connect("2001:db8:0:2::2").is_none());
    assert!(connect("2001:db8:0:100::1").is_some());
    drop(first);
    assert!(connect("2001:db8:0:2::2").is_some());
    assert_eq!((gate.open(), gate.refused()), (0, 1));
}
