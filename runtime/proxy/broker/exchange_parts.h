/* What exchange.c, exchange_request.c and exchange_response.c share. */
#pragma once

#include "runtime/proxy/broker/exchange.h"

#define WEBSOCKET "Connection: Upgrade\r\nUpgrade: websocket\r\n"

/* exchange.c */
/* Forgets the last request and its response. */
void exchange_start_turn(struct exchange *exchange);
/* Adds a piece of a body to the transcript, if there is one. STOP if it refuses the exchange. */
int exchange_transcribe(struct exchange *exchange, struct har_message *message, const char *bytes,
                        size_t length);
void exchange_keep_transcript(struct exchange *exchange, bool is_cut);

/* exchange_request.c */
/* Goes on with `unparsed`, unless the last request still waits for its response. */
void exchange_parse_request(struct exchange *exchange);
/* Gives back its share of the room for bodies that wait to be signed. */
void exchange_release_held(struct exchange *exchange);
