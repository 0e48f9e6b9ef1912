import java.io.File;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.config.impl.SecurityConfiguration;
import org.apache.activemq.artemis.core.security.Role;
import org.apache.activemq.artemis.core.server.ActiveMQServers;
import org.apache.activemq.artemis.core.server.JournalType;
import org.apache.activemq.artemis.spi.core.security.ActiveMQJAASSecurityManager;
import org.apache.activemq.artemis.spi.core.security.jaas.InVMLoginModule;
import org.apache.activemq.broker.BrokerService;

/** Runs a persistent broker: activemq|artemis FOLDER PORT PASSWORD. */
public class Broker {
  public static void main(String[] arguments) throws Exception {
    File folder = new File(arguments[1]);
    int port = Integer.parseInt(arguments[2]);
    if (arguments[0].equals("activemq")) {
      classic(folder, port);
    } else {
      artemis(folder, port, arguments[3]);
    }
    new File(folder, "ready").createNewFile();
    Thread.currentThread().join();
  }

  /** One port speaks both AMQP and OpenWire, and takes any login. */
  static void classic(File folder, int port) throws Exception {
    var broker = new BrokerService();
    broker.setDataDirectoryFile(folder);
    broker.setUseJmx(false);
    broker.setAdvisorySupport(false);
    broker.addConnector("auto://127.0.0.1:" + port + "?wireFormat.amqp.transformer=jms");
    broker.start();
  }

  /** One port speaks both AMQP and the core protocol. The next wants TLS with a client certificate. The user is "siding". */
  static void artemis(File folder, int port, String password) throws Exception {
    File tls = new File(folder.getParentFile(), "tls");
    var config = new ConfigurationImpl();
    config.setBrokerInstance(folder);
    config.setJournalType(JournalType.NIO).setJMXManagementEnabled(false).setMaxDiskUsage(-1);
    config.addAcceptorConfiguration("plain", "tcp://127.0.0.1:" + port);
    config.addAcceptorConfiguration("tls", "tcp://127.0.0.1:" + (port + 1) + "?sslEnabled=true;needClientAuth=true"
        + ";keyStoreType=PEM;keyStorePath=" + tls + "/broker.pem;trustStoreType=PEM;trustStorePath=" + tls + "/ca.pem");
    var everything = new Role("users", true, true, true, true, true, true, true, true, true, true, true, true);
    config.putSecurityRoles("#", java.util.Set.of(everything));
    var users = new SecurityConfiguration();
    users.addUser("siding", password);
    users.addRole("siding", "users");
    var security = new ActiveMQJAASSecurityManager(InVMLoginModule.class.getName(), users);
    ActiveMQServers.newActiveMQServer(config, null, security, true).start();
  }
}
