import com.fasterxml.jackson.databind.ObjectMapper;
import jakarta.jms.*;
import java.util.*;

/**
 * A JMS client that speaks its broker's own protocol, so that the broker converts to and from AMQP as in production.
 *
 * <p>activemq|artemis ADDRESS PASSWORD send|publish|receive NAME [COUNT]. Messages are a JSON array, read from
 * standard input or written to standard output. Each has "text", "bytes" (base64) or "map", and "properties".
 */
public class Client {
  static final ObjectMapper JSON = new ObjectMapper();

  @SuppressWarnings("unchecked")
  public static void main(String[] arguments) throws Exception {
    String url = "tcp://" + arguments[1], action = arguments[3], name = arguments[4];
    ConnectionFactory factory = arguments[0].equals("activemq")
        ? new org.apache.activemq.ActiveMQConnectionFactory(url)
        : new org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory(url);
    var results = new ArrayList<Object>();
    try (Connection connection = factory.createConnection("siding", arguments[2])) {
      connection.start();
      Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
      Destination destination = action.equals("publish") ? session.createTopic(name) : session.createQueue(name);
      if (action.equals("receive")) {
        MessageConsumer consumer = session.createConsumer(destination);
        while (results.size() < Integer.parseInt(arguments[5])) {
          results.add(describe(Objects.requireNonNull(consumer.receive(90_000), "no message came")));
        }
      } else {
        MessageProducer producer = session.createProducer(destination);
        for (Map<String, Object> wanted : (List<Map<String, Object>>) JSON.readValue(System.in, List.class)) {
          Message message = make(session, wanted);
          producer.send(message);
          results.add(message.getJMSMessageID());
        }
      }
    }
    System.out.write(JSON.writeValueAsBytes(results));
    System.out.flush();
    System.exit(0);
  }

  @SuppressWarnings("unchecked")
  static Message make(Session session, Map<String, Object> wanted) throws JMSException {
    Message message;
    if (wanted.get("map") instanceof Map<?, ?> entries) {
      MapMessage map = session.createMapMessage();
      for (var entry : entries.entrySet()) {
        map.setObject((String) entry.getKey(), "NaN".equals(entry.getValue()) ? Double.NaN : entry.getValue());
      }
      message = map;
    } else if (wanted.get("bytes") instanceof String encoded) {
      BytesMessage bytes = session.createBytesMessage();
      bytes.writeBytes(Base64.getDecoder().decode(encoded));
      message = bytes;
    } else {
      message = session.createTextMessage((String) wanted.get("text"));
    }
    message.setJMSCorrelationID((String) wanted.get("correlation_id"));
    for (var property : ((Map<String, Object>) wanted.getOrDefault("properties", Map.of())).entrySet()) {
      message.setObjectProperty(property.getKey(), property.getValue());
    }
    return message;
  }

  static Map<String, Object> describe(Message message) throws JMSException {
    var found = new HashMap<String, Object>();
    if (message instanceof TextMessage text) {
      found.put("text", text.getText());
    } else if (message instanceof BytesMessage) {
      found.put("bytes", message.getBody(byte[].class));
    }
    var properties = new HashMap<String, Object>();
    for (Enumeration<?> names = message.getPropertyNames(); names.hasMoreElements(); ) {
      String name = (String) names.nextElement();
      properties.put(name, message.getObjectProperty(name));
    }
    found.put("properties", properties);
    found.put("correlation_id", message.getJMSCorrelationID());
    found.put("durable", message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT);
    return found;
  }
}
