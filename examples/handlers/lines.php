<?php
// One process for all messages. Each line on stdin gets one line with its ref on descriptor 3; stdout stays a log.
$answers = fopen('php://fd/3', 'w');

while (($line = fgets(STDIN)) !== false) {
    $message = json_decode($line, true);
    try {
        $order = $message['data'];
        $answer = empty($order['prices'])
            ? ['discard' => 'the order has no prices']
            : ['result' => ['total' => array_sum($order['prices'])]];
    } catch (Throwable $error) {
        $answer = ['error' => $error->getMessage()];
    }
    fwrite($answers, json_encode(['ref' => $message['ref']] + $answer) . "\n");
}
