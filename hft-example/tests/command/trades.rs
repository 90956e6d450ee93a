//! Which rows are trades, and which of them count.

use crate::support::{Folder, Outcome, run};

/// Numbers the rows, for their times.
fn timed(header: &str, rows: &str) -> String {
    let rows = rows.split(';').zip(1_767_623_400..).map(|(row, time)| format!("{time},A,{row}\n"));
    format!("time,symbol,{header}\n{}", rows.collect::<String>())
}

fn in_one_file(header: &str, rows: &str) -> Outcome {
    run("run - --window 1 --slide 1", timed(header, rows))
}

fn in_a_second_file(header: &str, rows: &str) -> Outcome {
    let folder = Folder::new();
    folder.write("q.csv", "time,symbol,bid,ask\n1767623500,A,10,11").write("t.csv", timed(header, rows));
    folder.run("run q.csv --trades t.csv --window 1")
}

#[track_caller]
fn assert_gives(outcome: Outcome, vwap: &str, said: &str) {
    assert!(outcome.rows().last().unwrap()[6] == vwap && outcome.said.contains(said), "{outcome:?}");
}

#[test]
fn cancelled_trades_and_repeats_of_auctions_are_left_out_and_counted() {
    let cancelled = "left out   5 cancelled trades";
    let rows = "10,1,00;12,1,01;9,1,07;9,1,08;9,1,10;9,1,11;9,1,12";
    assert_gives(in_a_second_file("price,size,correction", rows), "11", cancelled);
    assert_gives(in_a_second_file("price,size,is_cancelled", "10,1,false;9,1,TRUE"), "10", "left out   1 cancelled");
    for (header, rows) in [
        ("Sale Condition", "10,1,@O X;9,1,@  Q;12,1,@6 X;9,1,@FTM;9,1, 9"),
        ("conditions,sip_timestamp_", "10,1,\"9,17\",;9,1,16,;12,1,,;9,1,\"12,15\",;9,1,38,"),
        ("conditions", "10,1,NORM;9,1,\"['@', 'Q']\";12,1,15;9,1,M;9,1,@ M"),
    ] {
        let header = format!("price,size,{}", header.trim_end_matches('_'));
        assert_gives(in_a_second_file(&header, rows), "11", "left out   3 repeats of an auction's price");
    }
    assert_gives(in_a_second_file("price,size,conditions", "10,1,15"), "10", "\"conditions\" whose vendor isn't known");
    in_a_second_file("price,size,correction", "10,1,X").fails_with("line 2, column 5");
}

#[test]
fn a_far_off_trade_is_dropped_as_a_far_off_quote_is() {
    assert_gives(in_a_second_file("price,size", "10,1;1000,1;12,1;0.01,1;-1,1"), "11", "3 far off");
    assert_gives(in_one_file("bid,ask,price,size", "10,11,,;,,105,1;,,10.5,1;10,11,,"), "10.5", "1 far off");
    // A bad first trade is forgotten once it is outvoted, by trades or by quotes.
    assert_gives(in_a_second_file("price,size", "1000,1;9,1;10,1;12,1"), "11", "1 far off");
    assert_gives(in_one_file("bid,ask,price,size", ",,105,1;10,11,,;,,10.5,1;10,11,,"), "10.5", "0 far off");
    assert_gives(in_one_file("bid,ask,price,size", "-2,-1,-2,1;-1,0,,;,,0,1;0,1,1,6"), "0.5", "0 far off");
}

#[test]
fn a_trade_beside_a_quote_is_read() {
    let rows = "10,100,10,11;10,100,10,11;12,200,11,12;,,11,13";
    assert_gives(in_one_file("price,size,bid,ask", rows), "11", "4 quotes and 3 trades");
    let rows = "BID,10,5;ASK,12,5;TRADE,11,1;SETTLE,12,9;BID,10.5,5";
    assert_gives(in_one_file("type,value,size", rows), "11", "3 quotes and 1 trades");
    assert_gives(in_a_second_file("type,value,size", rows), "11", "1 rows of other types");
    assert_gives(in_a_second_file("type,price,size", "bid,10,1;ask,12,1"), "11", "2 trades");
}

#[test]
fn a_repeated_last_sale_is_no_trade() {
    let rows = "10,5,10,11;10,5,10,12;10,5,9,12;11,7,9,12;11,7,10,12";
    for header in ["last,last_size,bid,ask", "price,size,bid,ask", "price,size,bid_px_00,ask_px_00"] {
        assert_gives(in_one_file(header, rows), "", "seems only to repeat the last sale");
        in_a_second_file(header, rows).fails_with("seems only to repeat the last sale");
    }
    let as_told = run("run - --window 5 --columns price=last", timed("last,last_size,bid,ask", rows));
    assert!(as_told.said.contains("5 quotes and 5 trades"), "{as_told:?}");
    assert_gives(in_one_file("bid,ask,last,volume", ",,10,1;,,13,2;10,11,,"), "12", "2 trades");
}

#[test]
fn of_a_cumulative_volume_only_the_rises_are_trades() {
    let rows = "99,100,90,5000;99,100,100,5001;99,100,100,5001;99,100,104,5004";
    for header in ["last,volume", "price,volume", "price,total_volume"] {
        assert_gives(in_one_file(&format!("bid,ask,{header}"), rows), "103", "has a running total");
    }
    assert_gives(in_a_second_file("price,cum_volume", "9,700;10,701;9,3;12,4"), "11", "2 trades");
    assert_gives(in_a_second_file("price,volume", "10,100;10,200;13,300"), "11.5", "3 trades");
    assert_gives(in_a_second_file("price,size,total_volume", "10,1,700;12,1,701"), "11", "2 trades");
}

#[test]
fn each_contract_is_a_series_of_its_own() {
    let symbols = |header: &str, rows: &str| {
        let outcome = run(
            "run - --window 1 --slide 1",
            format!("time,bid,ask,{header}\n1,1,2,{}", rows.replace(';', "\n2,1,2,")),
        );
        outcome.rows().iter().map(|row| row[0]).collect::<Vec<_>>().join(";")
    };
    let rows = "A,2026-02-20,50.00,call;A,2026-02-20,52.5,put";
    assert_eq!(symbols("symbol,expiration,strike,type", rows), "A 2026-02-20 50 C;A 2026-02-20 52.5 P");
    assert_eq!(symbols("symbol,expiry", "CL,2026-03;CLJ6,2026-04"), "CL 2026-03;CLJ6");
    assert_eq!(symbols("symbol,strike_price,right", "BTC-9JUN20-9875-P,9875,P"), "BTC-9JUN20-9875-P");
    in_one_file("level,bid,ask", "1,10,11;2,9,12").fails_with("column \"level\" puts several levels");
}
