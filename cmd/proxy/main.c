/* The proxy for containers without credentials. These stand in for the broker, so that no TLS code is linked.
 */
#include "runtime/proxy/broker/session.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

int tls_configure(struct tls *tls, struct control_message *order, const struct network_settings *settings,
                  struct text *pem, struct error *err)
{
    return settings->rules.brokered.count
               ? error_set(err,
                           "its pod was made without credentials or network.requests; start the pod again")
               : 0;
}

int replay_configure(struct proxy *proxy, struct control_message *order, struct network_settings *settings,
                     struct error *err)
{
    return error_set(err, "a replay needs the broker");
}

void tls_release(struct tls *tls)
{
}

struct session *session_start(struct proxy *proxy, struct destination destination, bool is_listed, int client,
                              int server)
{
    return NULL;
}

enum session_status session_advance(struct session *session)
{
    return SESSION_IS_OVER;
}

bool session_take_server(struct session *session, struct proxy *proxy, int server)
{
    return false;
}

void session_forbid_redial(struct session *session)
{
}

struct traffic session_end(struct session *session)
{
    return (struct traffic){0};
}

int main(int argc, char **argv)
{
    return proxy_main(argc, argv);
}
