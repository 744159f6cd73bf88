<?php
// Reads the stock, then writes it, with no lock: `serial: true` is the lock.
require __DIR__ . '/queue.php';

const STOCK = 100;

$redis = connect();
$answers = fopen('php://fd/3', 'w');

while (($line = fgets(STDIN)) !== false) {
    ['ref' => $ref, 'data' => ['buyer' => $buyer]] = json_decode($line, true);
    // After a crash a message can come again. Its buyer then gets the same item, not a second one.
    $item = (int) $redis->hGet('sale:sold', $buyer);
    if ($item === 0 && ($sold = $redis->hLen('sale:sold')) < STOCK) {
        $item = $sold + 1;
        $redis->hSet('sale:sold', $buyer, $item);
    }
    fwrite($answers, json_encode(['ref' => $ref, 'result' => ['item' => $item ?: null]]) . "\n");
}
