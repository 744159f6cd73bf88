<?php
$answers = fopen('php://fd/3', 'w');
while (($line = fgets(STDIN)) !== false) {
    $message = json_decode($line, true);
    fwrite($answers, json_encode(['ref' => $message['ref'], 'result' => null]) . "\n");
}
