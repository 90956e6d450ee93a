//! One made-up trade and then one quote, as each vendor would export them.

use crate::support::Folder;

/// Each has the quotes, and the trades if they come apart.
const EXPORTS: [(&str, &str, &str); 19] = [
    (
        "NYSE Daily TAQ",
        "Time|Exchange|Symbol|Bid_Price|Bid_Size|Offer_Price|Offer_Size|Source_Of_Quote\n093001250000000|N|X A|.75|1|1.5|2|C\nEND|20240201|1|||||\n",
        "Time|Exchange|Symbol|Sale Condition|Trade Volume|Trade Price|Source of Trade\n93000000000000|N|X A|@ |100|1.25|C\nEND|20240201|1\n",
    ),
    (
        "WRDS",
        "DATE,TIME_M,EX,BID,BIDSIZ,ASK,ASKSIZ,SYM_ROOT,SYM_SUFFIX\n2024-02-01,9:30:01.250000000,N,0.75,1,1.5,2,X,A\n",
        "DATE,TIME_M,EX,SYM_ROOT,SYM_SUFFIX,SIZE,PRICE\n20240201,9:30:00.000,N,X,A,100,1.25\n",
    ),
    (
        "WRDS NBBO",
        "date,time_m,time_m_nano,sym_root,sym_suffix,best_bid,best_bidsizeshares,best_ask\n01FEB2024,09:30:01.249999,1000,X,A,0.75,100,1.5\n",
        "SYMBOL,DATE,TIME,PRICE,SIZE\nX A,20240201,9:30:00,1.25,100\n",
    ),
    (
        "Polygon",
        "ticker,ask_exchange,ask_price,ask_size,bid_exchange,bid_price,bid_size,conditions,participant_timestamp,sip_timestamp,trf_timestamp\n\
         X A,8,1.5,1,8,0.75,1,\"1,81\",1706797801100000000,1706797801250000000,0\n",
        "ticker,conditions,correction,exchange,price,sip_timestamp,size\nX A,\"12,37\",0,8,1.25,1706797800000000000,100\n",
    ),
    (
        "Databento, in billionths",
        "ts_recv,ts_event,rtype,instrument_id,action,side,price,size,bid_px_00,ask_px_00,symbol\n\
         1706797800000000000,1,1,7,R,N,9223372036854775807,0,9223372036854775807,9223372036854775807,X A\n\
         1706797801250000000,1,1,7,T,B,1250000000,100,750000000,1500000000,X A\n",
        "",
    ),
    (
        "Databento, readable",
        "ts_recv,ts_event,rtype,instrument_id,action,price,size,bid_px_00,ask_px_00,symbol\n\
         2024-02-01T14:30:01.250000000Z,,1,7,A,0.750000000,9,0.750000000,1.500000000,X A\n",
        "ts_recv,ts_event,rtype,instrument_id,action,price,size,symbol\n2024-02-01T14:30:00.000000000Z,,0,7,T,1.250000000,100,X A\n",
    ),
    (
        "Binance futures",
        "update_id,best_bid_price,best_bid_qty,best_ask_price,best_ask_qty,transaction_time,event_time\n1,0.75,1,1.5,2,1706797801250,1706797801300\n",
        "id,price,qty,quote_qty,time,is_buyer_maker\n5,1.25,100,125,1706797800000,true\n",
    ),
    (
        "Tardis",
        "exchange,symbol,timestamp,local_timestamp,ask_amount,ask_price,bid_price,bid_amount\nx,X A,1706797801250000,1706797801300000,1,1.5,0.75,1\n",
        "exchange,symbol,timestamp,local_timestamp,id,side,price,amount\nx,X A,1706797800000000,1706797800100000,5,buy,1.25,0.1\n",
    ),
    (
        "Dukascopy, and Binance spot",
        "Local time,Ask,Bid,AskVolume,BidVolume\n01.02.2024 15:30:01.250 GMT+0100,1.5,0.75,1.1,2.2\n",
        "5,1.25000000,100.00000000,125.00000000,1706797800000000,True,True\n",
    ),
    (
        "HistData, and Binance aggregated",
        "20240201 093001250,0.750000,1.500000,0\n",
        "5,1.25,100,7,9,1706797800000,False,True\n",
    ),
    (
        "MetaTrader",
        "<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\t<VOLUME>\t<FLAGS>\r\n2024.02.01\t14:29:00.000\t0.75\t1.4\t\t\t6\r\n\
         2024.02.01\t14:30:00.000\t\t\t1.25\t100\t56\r\n2024.02.01\t14:30:01.250\t\t1.5\t\t\t4\r\n",
        "",
    ),
    (
        "NYSE NBBO",
        "Time|Exchange|Symbol|Bid_Price|Offer_Price|Source_Of_Quote|Best_Bid_Price|Best_Offer_Price\n093001250000000|Z|X A|.5|2|C|.75|1.5\n",
        "time,symbol,price,size\n2024-02-01 14:30:00,X A,1.25,100\n2024-02-01 14:31:00,X A,1.3,100\n",
    ),
    (
        "WRDS NBBO, with the exchange's quote",
        "DATE,TIME_M,EX,BID,ASK,BEST_BID,BEST_ASK,SYM_ROOT,SYM_SUFFIX\n2024-02-01,9:30:01.25,N,0.5,2,0.75,1.5,X,A\n",
        "time,symbol,price,size\n1706797800000,X A,1.25,100\n",
    ),
    (
        "MetaTrader, through Python",
        "time,bid,ask,last,volume,time_msc,flags,volume_real\n1706797800,0.75,1.4,1.25,1,1706797800000,56,1.5\n\
         1706797801,0.75,1.5,1.25,1,1706797801250,4,1.5\n",
        "",
    ),
    (
        "CTP",
        "TradingDay,InstrumentID,LastPrice,Volume,UpdateTime,UpdateMillisec,BidPrice1,AskPrice1,ActionDay\n\
         20240202,X A,1.2,500,22:30:00,0,0.75,1.5,20240201\n20240202,X A,1.25,501,22:30:01,250,0.75,1.5,20240201\n",
        "",
    ),
    ("NinjaTrader", "20240201 143001 2500000;1.25;0.75;1.5;2\n", ""),
    (
        "Reuters, in local time",
        "#RIC,Date[L],Time[L],GMT Offset,Type,Price,Volume,Bid Price,Ask Price,Acc. Volume\n\
         X A,01-FEB-2024,20:00:00.000,+5.5,Trade,1.25,100,,,700\nX A,01-FEB-2024,20:00:01.250,+5.5,Quote,,,0.75,1.5,\n",
        "",
    ),
    (
        "A time in three columns",
        "date,time,time_ms,bid,ask\n2024-02-01,14:30:01,250,0.75,1.5\n",
        "time,ms,price,size\n2024-02-01 14:30:01.25,250,1.25,1\n",
    ),
    (
        "A finer time under a lesser name",
        "timestamp,datetime,bid,ask\n1706797801,2024-02-01T15:30:01.25+01:00,0.75,1.5\n",
        "time,timestamp_us,price,size\n1706797801,1706797801250000,1.25,1\n1706797801,1706797801250001,1.3,1\n",
    ),
];

#[test]
fn every_vendors_export_gives_the_same_row() {
    let folder = Folder::new();
    for (vendor, quotes, trades) in EXPORTS {
        folder.write("X A.csv", quotes).write("trades.csv", trades);
        let trades = if trades.is_empty() { "" } else { "--trades trades.csv" };
        let mut command = folder.command(&format!("run --window 1 --slide 1 --date 2024-02-01 {trades}"));
        let outcome = crate::support::finish(command.arg("X A.csv"));
        let mut last = outcome.rows().pop().unwrap_or_else(|| panic!("{vendor}: {outcome:?}"));
        last.remove(1);
        assert_eq!(last[..7], ["X A", "2024-02-01T14:30:01.25Z", "0.75", "1.5", "flat", "1.25", "0"], "{vendor}");
    }
}
